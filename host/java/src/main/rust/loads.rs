//! The native methods that load models and adapters.

use crate::failure::{self, Result, guard};
use crate::{given, handles, options, tensors};
use ebb_host::{CancelToken, Loader, Model, Progress, Stage};
use jni::objects::{JClass, JLongArray, JObject, JString};
use jni::sys::{jint, jlong};
use jni::{Env, EnvUnowned, JValue, jni_sig, jni_str};
use std::fs::File;
use std::os::fd::BorrowedFd;

#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_loadModel(
    env: EnvUnowned,
    _: JClass,
    engine: jlong,
    path: JString,
    offset: jlong,
    length: jlong,
    options: JObject,
    token: jlong,
    relay: JObject,
) -> jlong {
    guard(env, |env| {
        let path = path.try_to_string(env)?;
        load(env, engine, &options, token, &relay, |loader| {
            let Some((offset, length)) = given(offset).zip(given(length)) else {
                return Ok(loader.file(path)?);
            };
            let file = File::open(&path).map_err(|error| failure::io(&path, &error))?;
            Ok(loader.region(file, offset, length)?)
        })
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_loadDescriptor(
    env: EnvUnowned,
    _: JClass,
    engine: jlong,
    descriptor: jint,
    offset: jlong,
    length: jlong,
    options: JObject,
    token: jlong,
    relay: JObject,
) -> jlong {
    const TO_THE_END: u64 = 0;
    // SAFETY: Java has refused a negative number. The plugin only duplicates it, which fails if it is not open.
    let file = unsafe { BorrowedFd::borrow_raw(descriptor) };
    let length = given(length).unwrap_or(TO_THE_END);
    guard(env, |env| {
        load(env, engine, &options, token, &relay, |loader| Ok(loader.region(file, offset as u64, length)?))
    })
}

/// Has `finish` name the source of a loader that has all the rest, and gives the model's number.
fn load(
    env: &mut Env,
    engine: jlong,
    options: &JObject,
    token: jlong,
    relay: &JObject,
    finish: impl FnOnce(Loader) -> Result<Model>,
) -> Result<jlong> {
    let options = options::of_model(env, options)?;
    let owner = handles::engine(engine)?;
    let token = handles::optional::<CancelToken>(token)?;
    let model = with_relay(env, relay, |progress| {
        let mut loader = owner.loader(&options);
        if !relay.is_null() {
            loader = loader.progress(progress);
        }
        if let Some(token) = &token {
            loader = loader.token(token);
        }
        finish(loader)
    })?;
    handles::add(engine, model)
}

#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_startModel<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
    of_engine: JObject,
    path: JString,
    of_model: JObject,
    relay: JObject,
) -> JLongArray<'local> {
    guard(env, |env| {
        let plugin = options::plugin(env, &of_engine)?;
        let (of_engine, of_model) =
            (options::of_engine(env, &of_engine)?, options::of_model(env, &of_model)?);
        let path = path.try_to_string(env)?;
        let (engine, model) = with_relay(env, &relay, |progress| {
            Ok(plugin.start_model_with_progress(&of_engine, path, &of_model, progress)?)
        })?;
        let engine = handles::add_engine(plugin, engine);
        tensors::longs(env, [engine, handles::add(engine, model)?])
    })
}

/// Gives `load` a function that passes its progress on to `relay`, which may be null.
fn with_relay<T>(
    env: &mut Env,
    relay: &JObject,
    load: impl FnOnce(&mut dyn FnMut(Progress)) -> Result<T>,
) -> Result<T> {
    let mut relayed = Ok(());
    let loaded = load(&mut |progress| {
        if relayed.is_ok() && !relay.is_null() {
            relayed = report(env, relay, progress);
        }
    });
    relayed.and(loaded)
}

/// Calls `ProgressRelay.report`, which keeps what the listener throws.
fn report(env: &mut Env, relay: &JObject, progress: Progress) -> Result<()> {
    let stage = match progress.stage {
        Stage::Scan => "SCAN",
        Stage::Prepare => "PREPARE",
        Stage::Load => "LOAD",
        Stage::Ready => "READY",
        _ => return Ok(()),
    };
    env.with_local_frame(2, |env| {
        let stage = JString::from_str(env, stage)?;
        let [done, total] =
            [progress.done_bytes, progress.total_bytes].map(|bytes| JValue::Long(bytes as jlong));
        let arguments = [JValue::Object(&stage), done, total];
        env.call_method(relay, jni_str!("report"), jni_sig!("(Ljava/lang/String;JJ)V"), &arguments)?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_loadAdapter(
    env: EnvUnowned,
    _: JClass,
    engine: jlong,
    path: JString,
) -> jlong {
    guard(env, |env| handles::add(engine, handles::engine(engine)?.load_adapter(path.try_to_string(env)?)?))
}
