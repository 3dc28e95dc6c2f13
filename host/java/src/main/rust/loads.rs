//! The native methods that load models and adapters.

use crate::failure::{self, Result, guard};
use crate::runs::{read_all, read_strings};
use crate::{given, handles, optional};
use ebb_host::{CancelToken, ModelOptions, Progress, Provider, Stage};
use jni::objects::{JClass, JObject, JObjectArray, JString};
use jni::sys::{jboolean, jint, jlong};
use jni::{Env, EnvUnowned, JValue, jni_sig, jni_str};
use std::fs::File;

#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_openModel(
    env: EnvUnowned,
    _: JClass,
    engine: jlong,
    path: JString,
    offset: jlong,
    length: jlong,
    map_weights: jboolean,
    cache_dir: JString,
    data_dir: JString,
    threads: jint,
    memory_limit: jlong,
    providers: JObjectArray,
    token: jlong,
    relay: JObject,
) -> jlong {
    guard(env, |env| {
        let mut options = ModelOptions::new().threads(threads as u32);
        if let Some(folder) = optional(env, &cache_dir)? {
            options = options.cache_dir(folder);
        }
        if let Some(folder) = optional(env, &data_dir)? {
            options = options.data_dir(folder);
        }
        if let Some(bytes) = given(memory_limit) {
            options = options.memory_limit(bytes);
        }
        options = read_all(env, &providers, read_provider)?.into_iter().fold(options, ModelOptions::provider);
        if map_weights {
            // SAFETY: `ModelOptions.mapWeights` passes the same duty on to its Java caller.
            options = unsafe { options.map_weights() };
        }
        let owner = handles::engine(engine)?;
        let path = path.try_to_string(env)?;
        let token = handles::optional::<CancelToken>(token)?;

        let mut relayed = Ok(());
        let mut loader = owner.loader(&options);
        if let Some(token) = &token {
            loader = loader.token(token);
        }
        if !relay.is_null() {
            loader = loader.progress(|progress| {
                if relayed.is_ok() {
                    relayed = report(env, &relay, progress);
                }
            });
        }
        let model = match given(offset).zip(given(length)) {
            None => loader.file(path),
            Some((offset, length)) => {
                let file = File::open(&path).map_err(|error| failure::io(&path, &error))?;
                loader.region(file, offset, length)
            }
        };
        relayed?;
        handles::add(engine, model?)
    })
}

/// From its name, and then the key and the value of each option.
fn read_provider(env: &mut Env, words: JObject) -> Result<Provider> {
    let words = env.cast_local::<JObjectArray>(words)?;
    let words = read_strings(env, &words)?;
    let options = words[1..].chunks_exact(2);
    Ok(options.fold(Provider::new(&words[0]), |provider, pair| provider.option(&pair[0], &pair[1])))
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
