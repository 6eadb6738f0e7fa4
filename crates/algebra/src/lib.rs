//! The kernel language, ψ-reduction and the Denotational Normal Form. Nothing here knows a machine.

pub mod dnf;
pub mod dtype;
pub mod eval;
pub mod expr;
pub mod index;
pub mod limits;
pub mod math;
pub mod oracle;
pub mod order;
pub mod program;
pub mod region;
pub mod relax;
pub mod share;
pub mod strides;

mod bindings;
mod builtin;
mod cheaper;
mod einsum;
mod error;
mod flops;
mod integer;
mod kernel;
mod lower;
mod print;
mod prove;
mod prune;
mod sizes;
mod syntax;

pub use bindings::{Bindings, Input, Instance, Size, SizeSource};
pub use builtin::{BUILTINS, builtin};
pub use cheaper::Spelling;
pub use dnf::Dnf;
pub use dtype::DType;
pub use error::Error;
pub use expr::Expr;
pub use flops::Least;
pub use index::{Index, Var, Vars};
pub use kernel::{Kernel, Parameter, Signature};
pub use prove::has_no_solution;
