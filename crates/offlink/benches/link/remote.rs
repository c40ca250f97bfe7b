//! A link whose results are only in a remote cache, which is a real Redis behind a proxy that delays each reply.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use anyhow::Result;
use offlink_testing::get_toolchain_directory;
use rayon::prelude::*;

use crate::timer::{Timer, format_speedup, print_header};
use crate::workloads::{Language, format_hip_commands, generate_sources};

const ROUND_TRIP_TIME: Duration = Duration::from_millis(20);

pub fn measure_remote_cache(timer: &Timer) -> Result<()> {
    let [compile, link] = format_hip_commands("gfx90a");
    let sources = generate_sources(Language::CudaOrHip, 74, 30, 14);
    let compile_file = |index: usize, constant: &str| {
        timer.write_file(&format!("file{index}.cpp"), sources[index].replace("EDIT", constant))?;
        timer.run_shell(&format!("{compile} file{index}.cpp")).map(drop)
    };
    (0..sources.len()).into_par_iter().try_for_each(|index| compile_file(index, "3"))?;

    let (listener, socket) = (TcpListener::bind("127.0.0.1:0")?, timer.workspace.path("redis"));
    let mut server = timer.workspace.create_command(get_toolchain_directory("servers/bin/redis-server"));
    let mut server = server
        .args(["--port", "0", "--save", "", "--logfile", "log", "--unixsocket"])
        .arg(&socket)
        .spawn()?;
    let link = format!("{link} -shared file*.o -o program");
    let remote_link = format!("env OFFLINK_REMOTE_CACHE=redis://{} offlink {link}", listener.local_addr()?);
    std::thread::spawn(move || {
        listener.incoming().flatten().try_for_each(|client| connect_client(client, &socket))
    });

    let measure = || {
        let (stock, cold) = (timer.time_command(&link)?, timer.time_command(&remote_link)?);
        let time_with_empty_cache = || {
            timer.run_shell("offlink cache flush")?;
            timer.workspace.clear_cache();
            timer.time_command(&remote_link)
        };
        let unchanged = time_with_empty_cache()?;
        compile_file(1, "5")?;
        anyhow::Ok(
            [cold, unchanged, time_with_empty_cache()?]
                .map(|cost| format_speedup(stock.seconds, cost.seconds)),
        )
    };
    let result = measure();
    server.kill()?;
    server.wait()?;
    print_header("Empty remote cache | Warm | Warm, one kernel edited");
    println!("| {} |", result?.join(" | "));
    Ok(())
}

fn connect_client(client: TcpStream, socket: &std::path::Path) -> std::io::Result<()> {
    client.set_nodelay(true)?;
    let server = std::os::unix::net::UnixStream::connect(socket)?;
    let (mut requests, mut destination) = (client.try_clone()?, server.try_clone()?);
    std::thread::spawn(move || std::io::copy(&mut requests, &mut destination));
    std::thread::spawn(move || -> std::io::Result<()> {
        let mut buffer = vec![0; 16 << 20];
        while let length @ 1.. = (&server).read(&mut buffer)? {
            std::thread::sleep(ROUND_TRIP_TIME);
            (&client).write_all(&buffer[..length])?;
        }
        Ok(())
    });
    Ok(())
}
