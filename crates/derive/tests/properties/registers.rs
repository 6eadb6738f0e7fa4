//! Register packs fit the registers, and are large enough to hide the latency of an FMA.

use rhocast_algebra::DType;
use rhocast_derive::{Options, Realization, derive};
use rhocast_machine::Shape;
use rhocast_onf::{Level, Onf, Space, Stmt};
use rhocast_testkit::{dnf, shapes};

use crate::{derived, kernels};

/// The most vector registers that stay alive across the steps of a loop.
fn largest_pack(onf: &Onf) -> i64 {
    fn within(onf: &Onf, body: &[Stmt], alive: i64) -> i64 {
        let of = |stmt: &Stmt| match stmt {
            Stmt::Alloc { buffer, body } => {
                let Space::Register { lanes } = onf[*buffer].space else { unreachable!() };
                within(onf, body, alive + onf[*buffer].len / lanes)
            }
            Stmt::For { level: Level::Serial, body, .. } => within(onf, body, alive).max(alive),
            Stmt::For { body, .. } | Stmt::Part { body, .. } => within(onf, body, alive),
            Stmt::If { then, otherwise, .. } => {
                within(onf, then, alive).max(within(onf, otherwise, alive))
            }
            Stmt::Fork(phase) => within(onf, &phase.body, alive),
            Stmt::Store { .. } | Stmt::Prefetch(_) | Stmt::Exit(_) => 0,
        };
        body.iter().map(of).max().unwrap_or(0)
    }
    onf.phases.iter().map(|phase| within(onf, &phase.body, 0)).max().unwrap_or(0)
}

#[test]
fn every_pack_leaves_a_register_for_its_operands() {
    for name in kernels() {
        for dtype in [DType::F32, DType::F64] {
            for shape in shapes::real() {
                let pack = largest_pack(&derived(&dnf(&name, dtype, &[]), &shape).onf);
                assert!(pack < shape.registers, "{name} in {dtype} holds {pack} on {shape:?}");
            }
        }
    }
}

#[test]
fn a_products_pack_follows_the_number_of_registers() {
    let product = dnf("matmul", DType::F32, &[]);
    for registers in 6..=32 {
        let pack = largest_pack(&derived(&product, &Shape { registers, ..shapes::avx2() }).onf);
        assert!((registers / 2..registers).contains(&pack), "{pack} of {registers} registers");
    }
}

#[test]
fn skinny_products_still_have_a_chain_for_every_port_and_cycle() {
    for shape in shapes::real() {
        for (rows, columns) in [(12, 4096), (4096, 16), (4096, 12)] {
            let product = dnf("matmul", DType::F32, &[("M", rows), ("N", columns)]);
            let pack = largest_pack(&derived(&product, &shape).onf);
            let chains = shape.fma_latency * shape.fma_ports;
            assert!(pack >= chains, "{rows} × {columns} holds {pack} on {shape:?}");
        }
    }
}

#[test]
fn the_single_row_baseline_has_a_smaller_pack() {
    let product = dnf("matmul", DType::F32, &[]);
    for shape in shapes::real() {
        let options = Options { threads: 1, realization: Realization::SingleRow };
        let row = largest_pack(&derive(&product, &shape, &options).unwrap().onf);
        assert!(row > 0 && 2 * row <= largest_pack(&derived(&product, &shape).onf), "{shape:?}");
    }
}
