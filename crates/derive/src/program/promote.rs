//! Variables that a scan has contracted to a few vectors move into registers.

use rhocast_algebra::{Index, Var};
use rhocast_onf::{Access, BufferId, Level, Space, Stmt};

use crate::lower::build::{Builder, alloc};

/// The statements of a scan, with each of these buffers in registers if it can be.
pub(super) fn in_registers(
    builder: &mut Builder,
    buffers: &[(BufferId, i64)],
    mut body: Vec<Stmt>,
) -> Vec<Stmt> {
    let (lanes, mut moved) = (builder.target.lanes, Vec::new());
    for &(id, elements) in buffers {
        let (mut all, dtype) = (0, builder.buffer(id).dtype);
        Stmt::visit_accesses(&body, &mut |access| all += usize::from(access.buffer == id));
        let is_small =
            lanes > 1 && elements % lanes == 0 && elements <= lanes * builder.target.chains();
        if all > 0
            && is_small
            && dtype == dtype.held_as(builder.target.compute)
            && whole_vectors(&body, (id, lanes), &mut Vec::new()) == all
        {
            let buffer = &mut builder.buffers[id.0 as usize];
            (buffer.len, buffer.space) = (elements, Space::Register { lanes });
            moved.push(id);
        }
    }
    Stmt::visit_mut(&mut body, &mut |statement| {
        if let Stmt::For { var, level: level @ Level::Serial, body, .. } = statement {
            Stmt::visit_accesses(body, &mut |it| {
                if moved.contains(&it.buffer) && it.offset.uses(*var) {
                    *level = Level::Unrolled;
                }
            });
        }
    });
    alloc(&moved, body)
}

/// The accesses to a buffer that take a whole vector, whose place is known once loops are written out.
fn whole_vectors(body: &[Stmt], (id, lanes): (BufferId, i64), unrolled: &mut Vec<Var>) -> usize {
    let one = |statement: &Stmt| match statement {
        Stmt::For { var, stop, level: Level::Lanes(width), body, .. } => {
            let is_whole = |Access { buffer, offset }: &Access| {
                let first = offset.clone() - *var;
                *buffer == id
                    && *width == lanes
                    && *stop == Index::from(lanes)
                    && !first.is_data()
                    && first.modulo(lanes) == 0.into()
                    && first.vars().iter().all(|it| unrolled.contains(it))
            };
            let mut count = 0;
            Stmt::visit_accesses(body, &mut |access| count += usize::from(is_whole(access)));
            count
        }
        Stmt::For { var, start, stop, level: Level::Unrolled | Level::Serial, body }
            if start.as_constant().and(stop.as_constant()).is_some() =>
        {
            unrolled.push(*var);
            let count = whole_vectors(body, (id, lanes), unrolled);
            unrolled.pop();
            count
        }
        _ => statement.bodies().map(|body| whole_vectors(body, (id, lanes), unrolled)).sum(),
    };
    body.iter().map(one).sum()
}
