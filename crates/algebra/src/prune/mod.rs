//! Leaves out of a DNF what no result needs: the terms that a guard masks, and the elements of a `let`
//! that nothing reads. Like the order of a fold, this depends on the kernel and its sizes alone.

mod comparisons;
mod masks;
mod pieces;
mod support;
mod unread;

use crate::dnf::Dnf;
use crate::lower::{drop_dead, renumber};
use crate::order;

pub(crate) fn prune(dnf: &mut Dnf) {
    let tidy = |dnf: &mut Dnf| {
        renumber(dnf);
        drop_dead(dnf);
    };
    let mut is_changed = false;
    for pass in [
        comparisons::as_guards,
        masks::narrow_folds,
        pieces::split_folds,
        unread::keep_what_is_read,
    ] {
        if pass(dnf) {
            tidy(dnf);
            is_changed = true;
        }
    }
    if is_changed {
        order::assign(dnf);
    }
    // Two copies of one element must have the same bits, so these keep the orders of their originals.
    if unread::copy_sparse_reads(dnf) {
        tidy(dnf);
    }
}
