use super::{Program, Task};
impl Program<'_> {
    pub(super) fn delay_updates(
        &mut self,
        _: &rhocast_algebra::dnf::FoldAxis,
        _: &[Task],
    ) -> Option<Vec<Task>> {
        None
    }
}
