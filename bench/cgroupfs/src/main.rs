//! Sweeps the cgroups named as arguments once for each line of input, and prints the nanoseconds.

use std::{env, error::Error, hint::black_box, io, time::Instant};

use cgroupfs::CgroupReader;

fn main() -> Result<(), Box<dyn Error>> {
    let open = |path: String| CgroupReader::new(path.into());
    let cgroups = env::args().skip(1).map(open).collect::<Result<Vec<_>, _>>()?;
    for line in io::stdin().lines() {
        line?;
        let began = Instant::now();
        for cgroup in &cgroups {
            black_box(cgroup.read_cpu_stat()?);
            black_box(cgroup.read_cpu_pressure()?);
            black_box(cgroup.read_memory_pressure()?);
            black_box(cgroup.read_memory_current()?);
        }
        println!("{}", began.elapsed().as_nanos());
    }
    Ok(())
}
