@echo off
rem The Makefile's demo and test, for Windows: .\make demo
setlocal
cd /d "%~dp0"
set /p VERSION=<.python-version
if defined PYTHON (set LAUNCH="%PYTHON%") else set LAUNCH=py -%VERSION%
set IN_VENV=.venv\Scripts\python.exe
if "%~1"=="demo" goto demo
if "%~1"=="test" goto test
echo Usage: .\make demo, or .\make test
exit /b 2

:demo
call :install torch
if errorlevel 1 exit /b 1
%IN_VENV% examples\demo.py demo
exit /b %errorlevel%

:test
call :install "torch,formats,gcp,dask,test,dev"
if errorlevel 1 exit /b 1
%IN_VENV% -m pytest -q -n auto --dist worksteal
exit /b %errorlevel%

:install
if not exist %IN_VENV% %LAUNCH% -m venv .venv
%IN_VENV% -m pip install -q -e ".[%~1]"
exit /b %errorlevel%
