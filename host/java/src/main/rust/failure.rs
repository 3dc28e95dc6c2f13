//! Turns errors and panics into Java exceptions.

use ebb_host::{Error, ErrorKind};
use jni::errors::ThrowRuntimeExAndDefault;
use jni::objects::JString;
use jni::{Env, EnvUnowned, JValue, jni_sig, jni_str};

pub type Result<T> = std::result::Result<T, Failure>;

pub enum Failure {
    Ebb(Error),
    /// The message of a `ZipException`.
    Zip(String),
    Jni(jni::errors::Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Ebb(error)
    }
}

impl From<jni::errors::Error> for Failure {
    fn from(error: jni::errors::Error) -> Self {
        Self::Jni(error)
    }
}

pub fn argument(message: String) -> Failure {
    Error::new(ErrorKind::InvalidArgument, message).into()
}

pub fn io(path: &str, error: &std::io::Error) -> Failure {
    Error::new(ErrorKind::Io, format!("cannot open {path}: {error}")).into()
}

/// The body of every native method. After a failure, an exception is pending and Java ignores the value.
pub fn guard<'local, T: Default>(
    mut env: EnvUnowned<'local>,
    body: impl FnOnce(&mut Env<'local>) -> Result<T>,
) -> T {
    let outcome = env.with_env(|env| match body(env) {
        Ok(value) => Ok(value),
        Err(Failure::Jni(error)) => Err(error),
        Err(Failure::Ebb(error)) => throw(env, kind_name(error.kind()), error.message()),
        Err(Failure::Zip(message)) => throw(env, "ZIP", &message),
    });
    // This throws for a panic or a JNI error, unless an exception is already pending.
    outcome.resolve::<ThrowRuntimeExAndDefault>()
}

/// Has `Native.fail` throw the exception for `kind`.
fn throw<T: Default>(env: &mut Env, kind: &str, message: &str) -> jni::errors::Result<T> {
    let kind = JString::from_str(env, kind)?;
    let message = JString::from_str(env, message)?;
    let arguments = [JValue::Object(&kind), JValue::Object(&message)];
    let signature = jni_sig!("(Ljava/lang/String;Ljava/lang/String;)V");
    env.call_static_method(jni_str!("ebb/Native"), jni_str!("fail"), signature, &arguments)?;
    Ok(T::default())
}

/// A constant of `EbbException.Kind`, or "CLOSED".
fn kind_name(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::InvalidHandle => "CLOSED",
        ErrorKind::InvalidArgument => "INVALID_ARGUMENT",
        ErrorKind::PluginUnavailable => "PLUGIN_UNAVAILABLE",
        ErrorKind::RuntimeUnavailable => "RUNTIME_UNAVAILABLE",
        ErrorKind::InvalidModel => "INVALID_MODEL",
        ErrorKind::OutOfMemory => "OUT_OF_MEMORY",
        ErrorKind::Cancelled => "CANCELLED",
        ErrorKind::Io => "IO",
        ErrorKind::Unsupported => "UNSUPPORTED",
        ErrorKind::TimedOut => "TIMED_OUT",
        ErrorKind::Busy => "BUSY",
        ErrorKind::RunFailed => "RUN_FAILED",
        ErrorKind::Crashed => "CRASHED",
        _ => "INTERNAL",
    }
}
