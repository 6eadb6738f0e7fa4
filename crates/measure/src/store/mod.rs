//! The machines that a home folder keeps: one file for each kind of node that has used it.

mod moving;
mod node;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rhocast_device::Temporary;
use rhocast_device::gpu::Gpu;
use rhocast_device::qemu::Emulator;
use rhocast_device::{cache_home, home};
use rhocast_machine::{Field, Key, Machine, PowerKey, Source, Value};

use crate::consistency::withdraw;
use crate::probe::probe;
use crate::{Effort, Error, Progress, Renewal};
use node::Node;

const FOLDER: &str = "machines";
/// The note on `cores`, which keeps every later command from trying that again.
const OUTGROWN: &str = "a probe of more cores was disturbed";

/// The name of the machine that this process runs on.
pub const LOCAL: &str = "local";

/// The folder `machines` of a home folder, as one node sees it.
#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
    node: Node,
    device: Device,
}

/// What `local` stands for.
#[derive(Clone, Debug)]
enum Device {
    Processor,
    Gpu(&'static Gpu),
    Emulator(Emulator),
}

impl Store {
    /// The user's store. It is in the cache folder only if the home folder cannot be made.
    pub fn in_home() -> Store {
        let (home, cache) = (home(), cache_home());
        if home == cache {
            return Store::under(&home);
        }
        let (old, new) = (cache.join(FOLDER), home.join(FOLDER));
        let is_usable = moving::adopt(&old, &new).and_then(|()| make(&new)).is_ok();
        // A cache that cannot be changed has been copied all the same.
        let is_copied = || new.read_dir().is_ok_and(|mut files| files.next().is_some());
        Store::under(if is_usable || is_copied() { &home } else { &cache })
    }

    /// The store in a home folder, which need not exist yet.
    pub fn under(home: &Path) -> Store {
        Store { folder: home.join(FOLDER), node: Node::here(), device: Device::Processor }
    }

    /// The same store, in which `local` is this device.
    pub fn for_gpu(self, gpu: &'static Gpu) -> Store {
        Store { node: Node::of(gpu), device: Device::Gpu(gpu), ..self }
    }

    /// The same store, in which `local` is this emulator on this node.
    pub fn for_emulator(self, emulator: Emulator) -> Store {
        let node = Node { name: emulator.name_on(&self.node.name), cores: 1, ..self.node };
        Store { node, device: Device::Emulator(emulator), folder: self.folder }
    }

    /// Measures the device that `local` stands for, and keeps nothing.
    pub fn probe(
        &self,
        effort: Effort,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Machine, Error> {
        match &self.device {
            Device::Processor => probe(effort, progress),
            Device::Gpu(gpu) => crate::gpu::probe(gpu, effort, progress),
            Device::Emulator(emulator) => crate::emulated::probe(emulator, effort, progress),
        }
    }

    /// Where the machines are.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The file that holds, or will hold, `local`.
    pub fn local_path(&self) -> PathBuf {
        self.path(&self.node.name)
    }

    /// `local`, the names of the other files in the folder, and then the built-in machines.
    pub fn names(&self) -> Vec<String> {
        let kept = self.kept_names();
        let is_free = |name: &&str| !kept.iter().any(|known| known.eq_ignore_ascii_case(name));
        let builtin = Machine::builtin_names().filter(is_free).map(String::from);
        kept.iter().cloned().chain(builtin).collect()
    }

    fn kept_names(&self) -> Vec<String> {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let name =
            |file: fs::DirEntry| Some(file.file_name().to_str()?.strip_suffix(".toml")?.to_owned());
        let mut names: Vec<_> = files.filter_map(name).filter(|n| *n != self.node.name).collect();
        names.sort();
        names.insert(0, LOCAL.to_owned());
        names
    }

    /// One of [`Store::names`], or else the machine file at this path. A kept machine goes
    /// before a built-in one of the same name.
    pub fn open(&self, name: &str, progress: &mut dyn FnMut(Progress)) -> Result<Machine, Error> {
        if name.eq_ignore_ascii_case(LOCAL) {
            return self.local(progress);
        }
        if let Some(name) = self.kept_names().iter().find(|known| known.eq_ignore_ascii_case(name))
        {
            let mut machine = Machine::load(&self.path(name))?;
            machine.name.clone_from(name);
            return Ok(machine);
        }
        if let Some(machine) = Machine::builtin(name) {
            return Ok(machine.clone());
        }
        match Path::new(name) {
            path if path.exists() || name.contains('/') => Ok(Machine::load(path)?),
            _ => Err(Error::Unknown { name: name.to_owned(), known: self.names() }),
        }
    }

    /// This machine, under this process's limits on cores and memory. The first use probes it, and
    /// so does the first use with more cores than were probed. Other processes wait for that probe.
    pub fn local(&self, progress: &mut dyn FnMut(Progress)) -> Result<Machine, Error> {
        self.kept_or(|| self.probe(Effort::Quick, progress))
    }

    /// Joins a new probe with the file of `local`, as [`Renewal::of`] does, and writes that.
    pub fn renew(
        &self,
        force: bool,
        probe: impl FnOnce() -> Result<Machine, Error>,
    ) -> Result<Renewal, Error> {
        let _lock = self.lock()?;
        let renewal = Renewal::of(&self.local_path(), force, probe)?;
        self.write(&renewal.text)?;
        Ok(Renewal { machine: self.node.limit(renewal.machine)?, ..renewal })
    }

    /// Adds a line to the `limits` of `local`.
    pub fn record_limit(&self, limit: String) -> Result<(), Error> {
        let _lock = self.lock()?;
        self.edit(|machine| {
            let none = Field::new(Value::List(Vec::new()), Source::Measured);
            let limits = machine.get(Key::Limits).cloned().unwrap_or(none);
            machine.put(Key::Limits, Some(limits.with_entries([limit])))
        })
    }

    /// Adds a measured power to the file of `local`.
    pub fn keep_power(&self, key: PowerKey, watts: f64) -> Result<(), Error> {
        let _lock = self.lock()?;
        self.edit(|machine| {
            machine.keep_power(key, watts);
            Ok(())
        })
    }

    /// `local`, if no probe is needed for it.
    pub fn kept(&self) -> Result<Option<Machine>, Error> {
        let is_outgrown = |cores: &Field| {
            cores.value.number() < Some(self.node.cores as f64)
                && cores.note.as_deref() != Some(OUTGROWN)
        };
        let stored = self
            .stored()?
            .filter(|kept| !kept.get_from(Key::Cores, Source::Queried).is_some_and(is_outgrown));
        stored.map(|machine| self.node.limit(machine)).transpose()
    }

    /// `local` on at most so many of the cores that were probed, however many this process may use.
    pub fn kept_on(&self, cores: i64) -> Result<Option<Machine>, Error> {
        let limit = |machine: Machine| {
            Node { cores: cores.min(machine.shape().cores), ..self.node.clone() }.limit(machine)
        };
        self.stored()?.map(limit).transpose()
    }

    /// The file of `local`, less any rate that cannot be true, as release 0.1.0 may have stored.
    fn stored(&self) -> Result<Option<Machine>, Error> {
        let path = self.local_path();
        if !path.exists() {
            return Ok(None);
        }
        let mut machine = Machine::load(&path).map_err(Error::Stored)?;
        withdraw(&mut machine).map(|()| Some(machine))
    }

    fn kept_or(&self, probe: impl FnOnce() -> Result<Machine, Error>) -> Result<Machine, Error> {
        if let Some(machine) = self.kept()? {
            return Ok(machine);
        }
        let _lock = self.lock()?;
        if let Some(machine) = self.kept()? {
            return Ok(machine);
        }
        let Renewal { machine, text, is_renewed, .. } =
            Renewal::of(&self.local_path(), false, probe)?;
        match machine.get(Key::Cores).filter(|_| !is_renewed) {
            None => self.write(&text)?,
            Some(cores) => {
                self.edit(|old| old.put(Key::Cores, Some(cores.clone().noting(OUTGROWN))))?
            }
        }
        self.node.limit(machine)
    }

    /// Edits the file of `local`, and keeps the rest of its text. The caller has the lock.
    fn edit(
        &self,
        change: impl FnOnce(&mut Machine) -> Result<(), rhocast_machine::Error>,
    ) -> Result<(), Error> {
        let path = self.local_path();
        let earlier = rhocast_text::decode(fs::read(&path).map_err(Error::home(&self.folder))?);
        let mut machine =
            Machine::from_toml(&earlier, &path.to_string_lossy()).map_err(Error::Stored)?;
        change(&mut machine).map_err(Error::Stored)?;
        self.write(&machine.to_toml_from(&earlier))
    }

    fn write(&self, text: &str) -> Result<(), Error> {
        write(text, &self.local_path()).map_err(Error::home(&self.folder))
    }

    /// Waits until no other process probes this kind of node.
    fn lock(&self) -> Result<File, Error> {
        let path = self.folder.join(format!(".{}.lock", self.node.name));
        make(&self.folder).and_then(|()| lock(&path)).map_err(Error::home(&self.folder))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.toml"))
    }
}

/// Makes a folder that only its owner may enter, unless it is there.
fn make(folder: &Path) -> io::Result<()> {
    fs::DirBuilder::new().mode(0o700).recursive(true).create(folder)
}

/// Waits until no other process holds this file. The lock ends with its process.
fn lock(path: &Path) -> io::Result<File> {
    let file = File::create(path)?;
    // Some network file systems have no locks. Two probes at once are then only less exact.
    while file.lock().is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {}
    Ok(file)
}

/// A reader sees the old file or the new one, and never a part.
fn write(text: &str, path: &Path) -> io::Result<()> {
    // Renaming would replace a link, a pipe or a device, where the user means what is behind it.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    if path.exists() && !path.is_file() {
        return fs::write(path, text);
    }
    let mut draft = Temporary::beside(&path)?;
    draft.file.write_all(text.as_bytes())?;
    draft.file.sync_all()?;
    draft.rename(&path)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::consistency::tests::probed;

    fn store(home: &Path, name: &str, cores: i64) -> Store {
        let node = Node { name: name.into(), cores, capacity: Some(1 << 30) };
        Store { folder: home.join("machines"), node, device: Device::Processor }
    }

    fn machine(cores: i64) -> Result<Machine, Error> {
        let text = format!(
            "version = 1\ncores = {{ value = {cores}, source = 'queried' }}\nclock = 3e9\n\
             vector = {{ width = 32, registers = 16 }}\nfma = {{ latency = 4, ports = 2 }}\n\
             cache.L1 = {{ size = 32768, ways = 8, line = 64 }}\n\
             memory = {{ page = 4096, bandwidth = 2e10, capacity = 8e9 }}"
        );
        let declared = Machine::from_toml(&text, "test")?;
        let queried = |(key, field): (Key, Option<&Field>)| {
            Some((key, Field::new(field?.value.clone(), Source::Queried)))
        };
        Ok(Machine::new(LOCAL, declared.fields().filter_map(queried))?)
    }

    fn no_probe() -> Result<Machine, Error> {
        panic!("the kept machine would have done")
    }

    #[test]
    fn first_uses_at_the_same_time_probe_once() {
        let (home, probes) = (tempfile::tempdir().unwrap(), AtomicUsize::new(0));
        let slow_probe = || {
            probes.fetch_add(1, Ordering::Relaxed);
            std::thread::sleep(std::time::Duration::from_millis(20));
            machine(4)
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| store(home.path(), "a", 4).kept_or(slow_probe).unwrap());
            }
        });
        assert_eq!(probes.into_inner(), 1);
    }

    #[test]
    fn unlike_nodes_keep_a_shape_each() {
        let home = tempfile::tempdir().unwrap();
        let (a, b) = (store(home.path(), "a", 4), store(home.path(), "b", 2));
        a.kept_or(|| machine(4)).unwrap();
        assert_eq!(b.kept().unwrap(), None);
        b.kept_or(|| machine(2)).unwrap();
        assert_eq!(a.kept_or(no_probe).unwrap().shape().cores, 4);
        assert_eq!(b.names()[..3], ["local", "a", "v100"]);
        assert_eq!(b.open("a", &mut drop).unwrap().shape().cores, 4);
        assert!(matches!(b.open("c", &mut drop), Err(Error::Unknown { .. })));
    }

    #[test]
    fn present_limits_apply_and_more_cores_are_probed() {
        let home = tempfile::tempdir().unwrap();
        store(home.path(), "a", 4).kept_or(|| machine(4)).unwrap();
        let narrowed = store(home.path(), "a", 1).kept_or(no_probe).unwrap();
        assert_eq!((narrowed.shape().cores, narrowed.usable_memory()), (1, Some(1 << 30)));
        assert_eq!(store(home.path(), "a", 8).kept().unwrap(), None);
    }

    #[test]
    fn a_new_probe_keeps_the_directives_and_the_limits() {
        let home = tempfile::tempdir().unwrap();
        let store = store(home.path(), "a", 4);
        let mut edited = store.kept_or(|| machine(4)).unwrap();
        edited.set("directives=k f32 derived: rows=8").unwrap();
        write(&edited.to_toml(), &store.local_path()).unwrap();
        store.record_limit("too wide".into()).unwrap();
        let renewed = store.renew(false, || machine(4)).unwrap().machine;
        assert_eq!(renewed.list(Key::Directives), ["k f32 derived: rows=8"]);
        assert_eq!(renewed.list(Key::Limits), ["too wide"]);
    }

    #[test]
    fn a_probe_for_more_cores_keeps_what_was_declared() {
        let home = tempfile::tempdir().unwrap();
        let (narrow, wide) = (store(home.path(), "a", 1), store(home.path(), "a", 4));
        let mut edited = narrow.kept_or(|| machine(1)).unwrap();
        edited.set("power=95W").unwrap();
        narrow.write(&edited.to_toml()).unwrap();
        let again = wide.kept_or(|| machine(4)).unwrap();
        assert_eq!(again.get(Key::Cores), machine(4).unwrap().get(Key::Cores));
        assert_eq!(again.number(Key::Power), Some(95.0));
    }

    #[test]
    fn a_disturbed_probe_for_more_cores_leaves_the_sound_one_and_is_not_tried_again() {
        let home = tempfile::tempdir().unwrap();
        let (narrow, wide) = (store(home.path(), "a", 2), store(home.path(), "a", 4));
        narrow.kept_or(|| Ok(probed(&[]))).unwrap();
        wide.kept_or(|| Ok(probed(&[(Key::Bandwidth, 0.1)]))).unwrap();
        for (store, peak) in [(narrow, 355.2e9), (wide, 710.4e9)] {
            let kept = store.kept_or(no_probe).unwrap();
            assert_eq!(
                [Key::Bandwidth, Key::PeakF32].map(|key| kept.number(key)),
                [26.7e9, peak].map(Some)
            );
        }
    }

    #[test]
    fn a_stored_rate_that_cannot_be_true_is_not_used() {
        let home = tempfile::tempdir().unwrap();
        let store = store(home.path(), "a", 2);
        make(store.folder()).unwrap();
        store.write(&probed(&[(Key::Bandwidth, 0.1)]).to_toml()).unwrap();
        assert_eq!(store.kept_or(no_probe).unwrap().number(Key::Bandwidth), Some(21.01e9));
    }

    #[test]
    fn an_edited_file_is_never_replaced_unasked() {
        let home = tempfile::tempdir().unwrap();
        let store = store(home.path(), "a", 8);
        let mut edited = store.kept_or(|| machine(8)).unwrap();
        edited.set("cores=3").unwrap();
        store.write(&edited.to_toml()).unwrap();
        assert_eq!(store.kept_or(no_probe).unwrap().shape().cores, 3);

        fs::write(store.local_path(), "version = 1\ncores = [").unwrap();
        let message = store.kept_or(no_probe).unwrap_err().to_string();
        assert!(message.contains("a.toml:2") && message.contains("rhocast probe"), "{message}");
    }
}
