//! A fold over all that came before, as in a running sum, which a `for` carries from step to step.

use super::Spelling;
use crate::dnf::{Dnf, Names, Read, Role, Stage};
use crate::expr::Expr;
use crate::index::{Index, Var, indices};

/// A step of a loop with no free axis waits about as long as this many terms take in vectors.
const SERIAL_TERMS: f64 = 32.0;

pub(super) fn spelling(source: &Dnf, stage: &Stage) -> Option<Spelling> {
    let fold = stage.fold.as_ref()?;
    let [axis] = &fold.axes[..] else { return None };
    let along = *stage.axes.iter().find(|var| axis.depends_on(**var) && !fold.step.uses(**var))?;
    let (extent, others): (_, Vec<Var>) = (
        source.vars.extent(along),
        stage.axes.iter().copied().filter(|var| *var != along).collect(),
    );
    let from = |bound: &Index| (bound.clone() - along).as_constant();
    // The place of each step, and whether its own term counts for it.
    let (place, is_inclusive) = match (from(&axis.start), from(&axis.stop)) {
        (None, Some(own @ (0 | 1))) if axis.start == 0.into() => (Index::from(along), own == 1),
        (Some(own @ (0 | 1)), None) if axis.stop == extent.into() => {
            (-Index::from(along) + (extent - 1), own == 0)
        }
        _ => return None,
    };
    let mut dnf = Dnf { stages: Vec::new(), ..source.clone() };
    let array = dnf[stage.out].clone();
    let (name, shape) = (format!("{}_so_far", array.name), dnf.vars.extents(&others));
    let state = Names::of(source).declare(&mut dnf, name, Role::Variable, shape);
    let so_far = Expr::Read(Read { array: state, subscripts: indices(&others) });
    let placed = |expr: &Expr<Read>| {
        expr.substitute(&|var| [along, axis.var].contains(&var).then(|| place.clone()), &dnf.vars)
    };
    let show = |expr: &Expr<Read>| dnf.show(&placed(expr)).replace("[]", "");
    let mut value = stage.value.clone();
    value.rewrite(&mut |node| {
        if matches!(node, Expr::Acc) {
            *node = so_far.clone();
        }
    });
    let mut body = [
        format!(
            "  {} = {}",
            show(&so_far),
            show(&Expr::binary(fold.op.binary(), so_far.clone(), fold.term()))
        ),
        format!("  {} = {}", show(&Expr::Read(stage.target())), show(&value)),
    ];
    body.rotate_left(usize::from(!is_inclusive));
    let declared = |name: &str, axes: &[Var], value: &Expr<Read>| {
        let axes =
            axes.iter().map(|var| format!("{} < {}", dnf.vars[*var].name, dnf.vars.extent(*var)));
        format!("var {name}[{}] = {}", Vec::from_iter(axes).join(", "), dnf.show(value))
            .replace("[]", "")
    };
    let mut lines = vec![declared(&dnf[state].name, &others, &fold.op.start())];
    lines.extend(
        (array.role == Role::Temporary)
            .then(|| declared(&array.name, &stage.axes, &Expr::Const(0.0))),
    );
    lines.push(format!("for {} < {extent} {{", dnf.vars[along].name));
    lines.extend(body.into_iter().chain(["}".into()]));
    let saving = extent as f64 / 2.0 / (SERIAL_TERMS / dnf[state].elements() as f64).max(2.0);
    Some(Spelling {
        array: array.name,
        why: "each of its elements folds again what its neighbour did",
        saving,
        lines,
    })
}
