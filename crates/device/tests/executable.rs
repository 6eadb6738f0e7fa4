//! Pages of machine code. This is the only test of its process, so no other maps pages meanwhile.

#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

use rhocast_device::{Arg, ArrayParameter, Executable, Kernel, Signature};

/// `mov rax, [rdx]; mov byte [rax], 7; ret`, after four bytes that would trap.
const CODE: [u8; 11] = [0xcc, 0xcc, 0xcc, 0xcc, 0x48, 0x8b, 0x02, 0xc6, 0x00, 0x07, 0xc3];

/// Those of the mapping at an address, such as `r-xp`.
fn permissions(address: usize) -> Option<String> {
    std::fs::read_to_string("/proc/self/maps").unwrap().lines().find_map(|line| {
        let words: Vec<&str> = line.split(['-', ' ']).take(2).collect();
        let [start, end] = [0, 1].map(|at| usize::from_str_radix(words[at], 16).unwrap());
        (start..end).contains(&address).then(|| line.split(' ').nth(1).unwrap().to_owned())
    })
}

#[test]
fn pages_run_cannot_be_written_and_go_with_their_kernel() {
    let pages = Executable::new(&CODE, 4).unwrap();
    let address = pages.address();
    let x = ArrayParameter { name: "x".into(), bytes: 1, align: 1, written: true };
    let kernel = Kernel::of_pages(
        pages,
        0,
        Signature { arrays: vec![x], phases: vec![1], ..Signature::default() },
    );
    let mut x = [0u8];
    kernel.launch(&mut [Arg::write(&mut x)], &[]).unwrap();
    assert_eq!((x, permissions(address).as_deref()), ([7], Some("r-xp")));
    drop(kernel);
    assert_ne!(permissions(address).as_deref(), Some("r-xp"));
}
