//! The emitted code for GPUs, with no GPU: run on the host, and compiled for real devices.

#[allow(dead_code)]
#[path = "../differential/call.rs"]
mod call;
#[path = "../differential/fields.rs"]
mod fields;
#[path = "../differential/kernels.rs"]
mod kernels;
#[path = "../differential/masked.rs"]
mod masked;
#[path = "../differential/program_writer.rs"]
mod program_writer;
#[path = "../differential/writer.rs"]
mod writer;

mod case;
mod compiled;
mod files;
mod host;
mod offload;
mod opencl;
mod shim;
mod triton;
