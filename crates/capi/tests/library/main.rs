//! librhocast as its users get it: installed, and called from C, C++ and Fortran.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

mod calls;
mod installed;
mod process;
mod solvers;
