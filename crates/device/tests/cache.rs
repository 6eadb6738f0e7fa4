//! The cache under damage, concurrent use and bad home folders.

mod common;

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use common::{child, constant, is_child, script, value_of};
use rhocast_device::{Cache, Compiler, Error, Library};

fn load(cache: &Cache, value: i32) -> Library {
    cache.load(&Compiler::find().unwrap(), &constant(value)).unwrap()
}

fn is_hit(cache: &Cache, value: i32) -> bool {
    let library = load(cache, value);
    let hit = library.compile_time().is_none();
    assert_eq!((library.warning(), library.path().exists()), (None, true));
    assert_eq!(value_of(library), value);
    hit
}

fn contents(cache: &Cache) -> Vec<PathBuf> {
    fs::read_dir(cache.folder()).unwrap().map(|item| item.unwrap().path()).collect()
}

fn age(folder: &Path, hours: u64) {
    let then = SystemTime::now() - Duration::from_secs(3600 * hours);
    File::open(folder).unwrap().set_modified(then).unwrap();
}

#[test]
fn the_key_is_the_source_the_flags_and_the_compiler() {
    let home = tempfile::tempdir().unwrap();
    let cache = Cache::under(home.path());
    assert_eq!([1, 1, 2, 1].map(|value| is_hit(&cache, value)), [false, true, false, true]);

    let compiles = |cc: Compiler| cache.load(&cc, &constant(1)).unwrap().compile_time().is_some();
    assert!(compiles(Compiler::find().unwrap().with_flags(&["-g"])));

    let real = Compiler::find().unwrap().command().to_owned();
    let wrapper = home.path().join("my cc");
    let named = || Compiler::named(wrapper.to_str().unwrap()).unwrap();
    script(&wrapper, &format!("exec {real} \"$@\""));
    assert_eq!([compiles(named()), compiles(named())], [true, false]);
    script(&wrapper, &format!("# upgraded\nexec {real} \"$@\""));
    assert!(compiles(named()));
}

#[test]
fn a_damaged_entry_is_replaced() {
    let damages: [fn(&Path); 6] = [
        |object| fs::write(object, &fs::read(object).unwrap()[..1000]).unwrap(),
        |object| fs::write(object, "").unwrap(),
        |object| {
            let mut bytes = fs::read(object).unwrap();
            let middle = bytes.len() / 2;
            bytes[middle] ^= 1;
            fs::write(object, bytes).unwrap();
        },
        |object| fs::remove_file(object).unwrap(),
        |object| fs::write(object.with_file_name("checksum"), [0xff]).unwrap(),
        |object| {
            fs::remove_dir_all(object.parent().unwrap()).unwrap();
            fs::write(object.parent().unwrap(), "a file where the folder was").unwrap();
        },
    ];
    let home = tempfile::tempdir().unwrap();
    let cache = Cache::under(home.path());
    let object = load(&cache, 7).path().to_owned();
    for damage in damages {
        damage(&object);
        assert_eq!([is_hit(&cache, 7), is_hit(&cache, 7)], [false, true]);
        assert_eq!(contents(&cache).len(), 1);
    }
}

#[test]
fn the_least_recently_used_entry_goes_first() {
    let home = tempfile::tempdir().unwrap();
    let cache = Cache::under(home.path());
    let [first, second] = [1, 2].map(|n| load(&cache, n).path().parent().unwrap().to_owned());
    age(&first, 3);
    age(&second, 2);
    let files = fs::read_dir(&first).unwrap();
    let bytes: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();

    let cache = cache.with_limit(bytes * 5 / 2);
    assert_eq!([is_hit(&cache, 1), is_hit(&cache, 3)], [true, false]);
    assert_eq!((first.exists(), second.exists(), contents(&cache).len()), (true, false, 2));

    let cache = cache.with_limit(0);
    assert_eq!([is_hit(&cache, 4), is_hit(&cache, 4)], [false, true]);
    assert_eq!(contents(&cache).len(), 1);
}

#[test]
fn only_its_user_can_enter_it() {
    let home = tempfile::tempdir().unwrap();
    let cache = Cache::under(&home.path().join("new/home"));
    let mode = || fs::metadata(cache.folder()).unwrap().permissions().mode() & 0o777;
    load(&cache, 1);
    assert_eq!(mode(), 0o700);
    fs::set_permissions(cache.folder(), fs::Permissions::from_mode(0o777)).unwrap();
    load(&cache, 1);
    assert_eq!(mode(), 0o700);
}

#[test]
fn a_home_that_cannot_be_written_costs_only_a_warning() {
    // Permissions would not stop root, but a file in the way stops everyone.
    let file = tempfile::NamedTempFile::new().unwrap();
    let library = load(&Cache::under(file.path()), 5);
    assert!(library.warning().unwrap().contains("RHOCAST_HOME"));
    let object = library.path().to_owned();
    assert!(object.exists());
    assert_eq!(value_of(library), 5);
    assert!(!object.parent().unwrap().exists());
}

#[test]
fn a_failed_compile_is_reported_and_leaves_nothing() {
    let home = tempfile::tempdir().unwrap();
    let cache = Cache::under(home.path());
    let error = cache.load(&Compiler::find().unwrap(), "int x = misspelt;").unwrap_err();
    assert!(matches!(error, Error::Compile { .. }) && error.to_string().contains("misspelt"));
    assert_eq!(contents(&cache), [] as [PathBuf; 0]);
}

#[test]
#[ignore = "the child process of other tests"]
fn load_in_a_child() {
    if is_child() {
        is_hit(&Cache::in_home(), 42);
    }
}

#[test]
fn eight_processes_that_start_together_all_succeed() {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().join("home");
    let start = |_| child("load_in_a_child").env("RHOCAST_HOME", &home).spawn().unwrap();
    for process in (0..8).map(start).collect::<Vec<_>>() {
        assert!(process.wait_with_output().unwrap().status.success());
    }
    let cache = Cache::under(&home);
    assert_eq!(contents(&cache).len(), 1);
    assert!(is_hit(&cache, 42));
}

#[test]
fn a_process_killed_in_mid_compile_leaves_nothing_broken() {
    let home = tempfile::tempdir().unwrap();
    let cache = Cache::under(home.path());
    let wrapper = home.path().join("cc");
    let real = Compiler::find().unwrap().command().to_owned();
    // When asked to, this compiler cuts its output short, and kills the test's child that ran it.
    let kill = r#"truncate_to_half() { head -c 4096 "$1" > "$1.half"; mv "$1.half" "$1"; }
        if [ -n "$KILL" ]; then truncate_to_half "$TMPDIR/kernel.so"; kill -9 $PPID; fi"#;
    script(&wrapper, &format!("{real} \"$@\"\n{kill}"));
    let succeeds = |kill| {
        let mut process = child("load_in_a_child");
        process.env("RHOCAST_HOME", home.path()).env("CC", &wrapper).env("KILL", kill);
        process.output().unwrap().status.success()
    };

    assert!(!succeeds("yes"));
    let [abandoned] = &contents(&cache)[..] else { panic!("the build's folder should remain") };
    assert!(succeeds(""));
    assert!(abandoned.exists(), "for all that anyone knows, it is still being built");
    age(abandoned, 2);
    load(&cache, 1);
    assert!(!abandoned.exists());
}
