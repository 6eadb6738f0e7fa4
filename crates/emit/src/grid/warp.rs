//! The statements that only some dialects have: shuffles, async copies, and the matrix unit.

use rhocast_algebra::Index;
use rhocast_machine::MatrixUnit;
use rhocast_onf::grid::{Access, matrix};

use super::helpers::words;
use super::launch::Printer;

impl Printer<'_> {
    pub fn shuffle(&mut self, to: &Access, from: &Access, mask: i64) {
        let shuffle = self.helpers.name(&format!("shuffle/{}", self.grid[to.buffer].dtype));
        let (to, from) = (self.element(to), self.element(from));
        self.line(&format!("{to} = {shuffle}({from}, {mask});"));
    }

    pub fn async_copy(&mut self, to: &Access, from: &Access, count: i64, all: &[Index]) {
        let (helper, test) = match self.condition(all) {
            Err(true) => ("fetch", String::new()),
            Err(false) => ("fetch_if", ", false".into()),
            Ok(test) => ("fetch_if", format!(", {test}")),
        };
        let fetch = self.helpers.numbered(helper, words(self.grid[to.buffer].dtype, count));
        let (to, from) = (self.pointer(to), self.pointer(from));
        self.line(&format!("{fetch}({to}, {from}{test});"));
    }

    pub fn matrix_load(&mut self, to: &Access, from: &Access, count: i64, transposed: bool) {
        let helper = if transposed { "fragments/trans" } else { "fragments" };
        let (load, row) = (self.helpers.numbered(helper, count), self.pointer(from));
        self.line(&format!("{load}({row}, &{});", self.variables(to, 2 * count).join(", &")));
    }

    /// Rounds registers of the compute type into fragments.
    pub fn make_fragments(&mut self, to: &Access, from: &Access, count: i64) {
        let dtype = self.grid[to.buffer].dtype;
        let values = self.variables(from, count);
        for (fragment, two) in self.variables(to, count).iter().zip(values.chunks(2)) {
            let pair = self.helpers.pair(dtype, &two[0], &two[1]);
            self.line(&format!("{fragment} = {pair};"));
        }
    }

    pub fn mma(&mut self, unit: &MatrixUnit, [sum, left, right]: [&Access; 3]) {
        let mma =
            self.helpers.numbered(&format!("mma/{}", self.grid[left.buffer].dtype), unit.depth);
        let [lefts, rights, sums] = matrix::elements(unit);
        let (sum, factors) = (
            self.variables(sum, sums),
            [self.variables(left, lefts), self.variables(right, rights)],
        );
        self.line(&format!("{mma}(&{}, {});", sum.join(", &"), factors.concat().join(", ")));
    }
}
