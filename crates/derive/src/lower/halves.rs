//! Arrays of `i4`. The rules see their elements, and an ONF has only the bytes.

use rhocast_algebra::expr::IntOp;
use rhocast_algebra::{DType, Expr};
use rhocast_onf::{Access, Onf, Stmt};

use super::build::at;

pub(crate) fn read_halves_of_bytes(onf: &mut Onf) {
    let Onf { buffers, phases, vars, .. } = onf;
    if buffers.iter().all(|buffer| buffer.dtype != DType::I4) {
        return;
    }
    let is_halved = |access: &Access| buffers[access.buffer.0 as usize].dtype == DType::I4;
    let byte = |access: &Access| at(access.buffer, access.offset.div_floor(2).simplify(vars));
    for phase in phases {
        Stmt::visit_mut(&mut phase.body, &mut |statement| match statement {
            Stmt::Prefetch(access) if is_halved(access) => *access = byte(access),
            Stmt::Store { value, .. } => {
                *value = value.map_reads(&mut |read| match is_halved(read) {
                    true => Expr::int(
                        DType::I32,
                        IntOp::Nibble,
                        Expr::Read(byte(read)),
                        Expr::Int(DType::I32, read.offset.modulo(2).simplify(vars)),
                    ),
                    false => Expr::Read(read.clone()),
                })
            }
            _ => {}
        });
    }
    for buffer in buffers.iter_mut().filter(|buffer| buffer.dtype == DType::I4) {
        (buffer.dtype, buffer.len) = (DType::U8, buffer.len / 2);
    }
}
