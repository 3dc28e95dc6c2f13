//! One cycle of plain ONNX Runtime, as a careful host writes it: dlopen, run, release everything, dlclose.
//! The drop-in gets the very same calls.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ebb_cli::error::{Failure, Result};
use ebb_host::OwnedValue;

use super::job::Job;
use super::library::{explain, open};
use super::ort::{Api, Arena};
use super::protocol::{Phase, Subject};
use super::recorder::Recorder;

pub struct Plain<'a> {
    /// The runtime, or the drop-in.
    library: PathBuf,
    model: CString,
    threads: i32,
    /// Whether to follow the usual advice: turn the runtime's arena off, and call `malloc_trim` at the end.
    trimmed: bool,
    inputs: Vec<(CString, &'a OwnedValue)>,
    outputs: Vec<CString>,
}

impl<'a> Plain<'a> {
    pub fn new(
        job: &Job,
        model: &Path,
        inputs: &'a [(String, OwnedValue)],
        subject: Subject,
    ) -> Result<Self> {
        let text = |bytes: &[u8]| CString::new(bytes).map_err(Failure::input);
        Ok(Self {
            library: job.drop_in().filter(|_| subject == Subject::DropIn).unwrap_or_else(|| job.runtime()),
            model: text(model.as_os_str().as_bytes())?,
            threads: job.threads as i32,
            trimmed: subject == Subject::PlainTrimmed,
            inputs: inputs
                .iter()
                .map(|(name, value)| Ok((text(name.as_bytes())?, value)))
                .collect::<Result<_>>()?,
            outputs: job.outputs.iter().map(|name| text(name.as_bytes())).collect::<Result<_>>()?,
        })
    }

    pub fn cycle(&self, recorder: &Recorder) -> Result<()> {
        let library = recorder.phase(Phase::Open, || open(&self.library))?;
        // SAFETY: the plugin has accepted this file, or the one that the drop-in loads, as ONNX Runtime, and it is
        // not older than the plugin allows.
        let api = unsafe { Api::new(&library) }?;
        let env = recorder.phase(Phase::Start, || api.create_env())?;
        let arena = if self.trimmed { Arena::Off } else { Arena::On };
        let session = recorder.phase(Phase::Load, || env.create_session(&self.model, self.threads, arena))?;
        let results = recorder.phase(Phase::Run, || session.run(&self.inputs, &self.outputs))?;
        recorder.phase(Phase::Release, move || {
            drop(results);
            drop(session);
            Ok(())
        })?;
        recorder.phase(Phase::Shutdown, || {
            drop(env);
            Ok(())
        })?;
        recorder.phase(Phase::Unload, || {
            library.close().map_err(explain)?;
            if self.trimmed {
                // SAFETY: it has no preconditions.
                unsafe { libc::malloc_trim(0) };
            }
            Ok(())
        })
    }
}
