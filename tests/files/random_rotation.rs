//! Whatever mix of writes, rotations and failures happens, each line is committed once.

use leister::spout::Line;

use crate::driver::{Driver, Folder, gzip};

#[test]
fn every_line_is_committed_once() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let folder = Folder::new();
        folder.write("app.log", "");
        let mut driver = Driver::new(folder.lines().follow());
        let (mut written, mut rotations, mut plain, mut read) = (0, 0, Vec::new(), Vec::<Line>::new());
        for _ in 0..80 {
            match random.u8(..12) {
                0..=3 => {
                    for _ in 0..random.u8(1..6) {
                        folder.append("app.log", format!("{written:0width$}\n", width = random.usize(..600)));
                        written += 1;
                    }
                }
                step @ (4 | 5) => {
                    rotations += 1;
                    let name = format!("app.log-{rotations:04}");
                    if step == 4 {
                        folder.rename("app.log", &name)
                    } else {
                        folder.copy("app.log", &name)
                    }
                    if step == 5 && random.bool() {
                        read.extend(driver.batch().unwrap());
                    }
                    folder.write("app.log", "");
                    plain.push(name);
                }
                6 => {
                    let Some(name) = plain.pop() else { continue };
                    folder.write(&format!("{name}.gz"), gzip(std::fs::read(folder.path(&name)).unwrap()));
                    if random.bool() {
                        read.extend(driver.batch().unwrap());
                    }
                    folder.remove(&name);
                }
                7 => {
                    driver.cut().unwrap();
                    driver.open().unwrap();
                }
                8 => drop(driver.restart(folder.lines().follow())),
                _ => {
                    driver.room = random.usize(1..8);
                    read.extend(driver.batch().unwrap());
                }
            }
        }
        read.extend((0..4).flat_map(|_| driver.drain()));
        let mut numbers: Vec<u32> = read.iter().map(|line| line.parse().unwrap()).collect();
        numbers.sort_unstable();
        assert_eq!(numbers, (0..written).collect::<Vec<_>>(), "seed {seed}");
    }
}
