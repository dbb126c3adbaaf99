//! A Collet server on a free port and a fresh data folder, for as long as a chore needs it.

use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{self, Child, Stdio};
use std::{fs, thread};

use crate::{Result, project};

pub struct Server {
    process: Child,
    data: PathBuf,
    pub endpoint: String,
}

impl Server {
    pub fn start(binary: &Path) -> Result<Self> {
        let data = project::work_dir()?.join(format!("data-{}", process::id()));
        let mut serve = project::command(binary, &["serve", "--port", "0", "--data-dir"]);
        let process = serve.arg(&data).stdout(Stdio::piped()).spawn();
        let process = process.map_err(|error| format!("{}: {error}", binary.display()))?;
        let mut server = Self { process, data, endpoint: String::new() };

        let mut printed = BufReader::new(server.process.stdout.take().ok_or("no output")?);
        let mut lines = (&mut printed).lines().map_while(io::Result::ok);
        let endpoint = lines.find_map(|line| Some(line.split_once("listening on ")?.1.to_owned()));
        server.endpoint = endpoint.ok_or("the server ended before it was listening")?;
        thread::spawn(move || io::copy(&mut printed, &mut io::stdout()));
        Ok(server)
    }

    pub fn check_alive(&mut self) -> Result {
        match self.process.try_wait()? {
            Some(status) => Err(format!("the server ended during the run ({status})").into()),
            None => Ok(()),
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let stopped = self.process.kill().and_then(|()| self.process.wait());
        if let Err(error) = stopped.and_then(|_| fs::remove_dir_all(&self.data)) {
            eprintln!("warning: cannot clean up {}: {error}", self.data.display());
        }
    }
}
