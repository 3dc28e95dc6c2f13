//! Reads Java's `EngineOptions` and `ModelOptions`.

use crate::failure::Result;
use crate::given;
use crate::runs::{read_all, read_strings};
use ebb_host::{EngineOptions, Isolation, ModelOptions, Plugin, Provider};
use jni::objects::{JObject, JObjectArray, JString};
use jni::strings::JNIStr;
use jni::{Env, jni_sig, jni_str};

fn text(env: &mut Env, options: &JObject, name: &JNIStr) -> Result<Option<String>> {
    let text = env.get_field(options, name, jni_sig!("Ljava/lang/String;"))?.l()?;
    Ok(if text.is_null() { None } else { Some(env.cast_local::<JString>(text)?.try_to_string(env)?) })
}

fn flag(env: &mut Env, options: &JObject, name: &JNIStr) -> Result<bool> {
    Ok(env.get_field(options, name, jni_sig!("Z"))?.z()?)
}

fn threads(env: &mut Env, options: &JObject) -> Result<u32> {
    Ok(env.get_field(options, jni_str!("threads"), jni_sig!("I"))?.i()? as u32)
}

fn memory_limit(env: &mut Env, options: &JObject) -> Result<Option<u64>> {
    Ok(given(env.get_field(options, jni_str!("memoryLimit"), jni_sig!("J"))?.j()?))
}

/// Loads the plugin that an `EngineOptions` names.
pub fn plugin(env: &mut Env, from: &JObject) -> Result<Plugin> {
    Ok(text(env, from, jni_str!("plugin"))?.map_or_else(Plugin::load, Plugin::open)?)
}

pub fn of_engine(env: &mut Env, from: &JObject) -> Result<EngineOptions> {
    let mut options = EngineOptions::new().threads(threads(env, from)?);
    if let Some(path) = text(env, from, jni_str!("runtime"))? {
        options = options.runtime(path);
    }
    if let Some(name) = text(env, from, jni_str!("share"))? {
        options = options.share(name);
    }
    if let Some(bytes) = memory_limit(env, from)? {
        options = options.memory_limit(bytes);
    }
    if flag(env, from, jni_str!("isIsolated"))? {
        options = options.isolation(Isolation::OwnProcess);
    }
    let libraries =
        env.get_field(from, jni_str!("providerLibraries"), jni_sig!("[Ljava/lang/String;"))?.l()?;
    let libraries = env.cast_local::<JObjectArray>(libraries)?;
    Ok(read_strings(env, &libraries)?.into_iter().fold(options, EngineOptions::provider_library))
}

pub fn of_model(env: &mut Env, from: &JObject) -> Result<ModelOptions> {
    let mut options =
        ModelOptions::new().threads(threads(env, from)?).snapshot(flag(env, from, jni_str!("snapshot"))?);
    if let Some(folder) = text(env, from, jni_str!("cacheDir"))? {
        options = options.cache_dir(folder);
    }
    if let Some(folder) = text(env, from, jni_str!("dataDir"))? {
        options = options.data_dir(folder);
    }
    if let Some(bytes) = memory_limit(env, from)? {
        options = options.memory_limit(bytes);
    }
    if flag(env, from, jni_str!("mapWeights"))? {
        // SAFETY: `ModelOptions.mapWeights` passes the same duty on to its Java caller.
        options = unsafe { options.map_weights() };
    }
    let providers = env.get_field(from, jni_str!("providers"), jni_sig!("[[Ljava/lang/String;"))?.l()?;
    let providers = env.cast_local::<JObjectArray>(providers)?;
    Ok(read_all(env, &providers, read_provider)?.into_iter().fold(options, ModelOptions::provider))
}

/// From its name, and then the key and the value of each option.
fn read_provider(env: &mut Env, words: JObject) -> Result<Provider> {
    let words = env.cast_local::<JObjectArray>(words)?;
    let words = read_strings(env, &words)?;
    let options = words[1..].chunks_exact(2);
    Ok(options.fold(Provider::new(&words[0]), |provider, pair| provider.option(&pair[0], &pair[1])))
}
