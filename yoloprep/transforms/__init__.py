"""The steps of a build as Beam transforms, and the runners."""
