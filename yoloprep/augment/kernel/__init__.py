"""The renderer. Only this package uses LLVM, or Numba's private names."""
