//! Declarations, as far as a reduction needs them: which type each variable has, in which scope.

pub mod c;
pub mod fortran;
