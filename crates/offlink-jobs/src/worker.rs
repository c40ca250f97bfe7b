//! Long-lived child processes that serve requests sequentially.
//!
//! A worker that crashes or exits fails its current request, and the next request starts a new worker.

use std::fs::File;
use std::io::{self, BufRead, Read, Seek, Write};
use std::process::{Child, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::process::Command;
use crate::{machine, usage};

const MIN_MEASURED_DURATION: Duration = Duration::from_millis(5);

/// Starts a worker whenever all are busy, so it grows to the number of jobs that run concurrently.
pub struct WorkerPool {
    command: Command,
    idle_workers: Mutex<Vec<Worker>>,
}

impl WorkerPool {
    pub fn new(command: Command) -> Self {
        Self { command, idle_workers: Mutex::default() }
    }

    /// Returns the reply, and what the worker wrote to standard error during the request.
    pub fn send_request<T: DeserializeOwned>(&self, request: &impl Serialize) -> Result<(T, String)> {
        let idle_worker = self.idle_workers.lock().unwrap().pop();
        let mut worker = idle_worker.map_or_else(|| Worker::start(&self.command), Ok)?;
        let start = Instant::now();
        let reply = worker.send_request(request).or_else(|error| {
            let status = worker.stop()?;
            usage::record_usage(0, Some(status));
            let failure = self.command.format_failure(status, &worker.take_stderr()?);
            // After a successful exit, only `error` explains why the request failed.
            Err(if status.success() { error.context(failure) } else { anyhow!(failure) })
        })?;
        let messages = worker.take_stderr()?;
        if start.elapsed() > MIN_MEASURED_DURATION {
            usage::record_usage(worker.take_peak_memory(), None);
        }
        self.idle_workers.lock().unwrap().push(worker);
        Ok((reply, messages))
    }
}

struct Worker {
    child: Child,
    /// A file instead of a pipe, so that the worker never blocks on a full pipe buffer.
    stderr: File,
}

impl Worker {
    fn start(command: &Command) -> Result<Self> {
        let stderr = tempfile::tempfile().context("cannot create a temporary file")?;
        let child_stderr = stderr.try_clone()?;
        let child = command.spawn(|command| {
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(child_stderr);
        })?;
        Ok(Self { child, stderr })
    }

    fn send_request<Reply: DeserializeOwned>(&mut self, request: &impl Serialize) -> Result<Reply> {
        send_message(self.child.stdin.as_mut().context("worker stdin is closed")?, request)?;
        receive_message(self.child.stdout.as_mut().context("worker stdout is closed")?)
    }

    fn take_stderr(&mut self) -> io::Result<String> {
        let mut messages = Vec::new();
        self.stderr.rewind()?;
        if self.stderr.read_to_end(&mut messages)? > 0 {
            self.stderr.set_len(0)?;
            self.stderr.rewind()?;
        }
        Ok(String::from_utf8_lossy_owned(messages))
    }

    fn take_peak_memory(&self) -> u64 {
        const RESET_PEAK: &str = "5";
        let peak = machine::read_peak_memory(self.child.id());
        let _ = std::fs::write(format!("/proc/{}/clear_refs", self.child.id()), RESET_PEAK);
        peak
    }

    /// A worker exits when its pipes close.
    fn stop(&mut self) -> io::Result<std::process::ExitStatus> {
        self.child.stdout = None;
        self.child.wait()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.stop();
    }
}

/// The main loop of a worker: serves requests until standard input is closed.
pub fn serve_requests<Request: DeserializeOwned, Reply: Serialize>(
    mut handle_request: impl FnMut(Request) -> Result<Reply>,
) -> Result<()> {
    // Other writes to standard output would corrupt the replies, so they are redirected.
    let mut replies = File::from(rustix::io::dup(io::stdout())?);
    rustix::stdio::dup2_stdout(io::stderr())?;
    while !io::stdin().lock().fill_buf()?.is_empty() {
        send_message(&mut replies, &handle_request(receive_message(&mut io::stdin())?)?)?;
    }
    Ok(())
}

pub fn send_message(pipe: &mut impl Write, message: &impl Serialize) -> Result<()> {
    let message = postcard::to_vec(message)?;
    pipe.write_all(&(message.len() as u64).to_le_bytes())?;
    Ok(pipe.write_all(&message)?)
}

pub fn receive_message<Message: DeserializeOwned>(pipe: &mut impl Read) -> Result<Message> {
    let mut length = [0; 8];
    pipe.read_exact(&mut length)?;
    let mut message = Vec::new();
    pipe.take(u64::from_le_bytes(length)).read_to_end(&mut message)?;
    Ok(postcard::from_bytes_exact(&message)?)
}
