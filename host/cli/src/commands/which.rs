//! `ebb runtime which`: the ONNX Runtime and the plugin that a run would use, and why.

use ebb_cli::error::Result;
use ebb_host::{PluginOrigin, RuntimeOrigin};
use serde_json::json;

use crate::console::{Console, note};
use crate::options::{EngineArgs, PluginArgs};
use crate::table::{row, table};

const ORDER: &str = "\
The runtime is the first of: --runtime, $EBB_RUNTIME, one beside the plugin, the one from
`ebb runtime install`, one on the system's library path.";

#[derive(Debug, clap::Args)]
#[command(after_help = ORDER)]
pub struct Args {
    /// Check this library instead of searching
    #[arg(long, value_name = "LIB")]
    runtime: Option<std::path::PathBuf>,
    /// Also list the providers of this plugin library
    #[arg(long, value_name = "LIB")]
    provider_library: Vec<std::path::PathBuf>,
    #[command(flatten)]
    plugin: PluginArgs,
}

pub fn execute(args: Args, console: &Console) -> Result<()> {
    let plugin = args.plugin.load()?;
    let location = plugin.find_runtime(args.runtime.as_deref())?;
    let (origin, reason) = match location.origin {
        RuntimeOrigin::Option => ("option", "named by --runtime"),
        RuntimeOrigin::Environment => ("environment", "named by EBB_RUNTIME"),
        RuntimeOrigin::BesidePlugin => ("beside_plugin", "found beside the plugin"),
        RuntimeOrigin::UserCache => {
            ("user_cache", "found in the user's cache, where `ebb runtime install` puts it")
        }
        RuntimeOrigin::System => ("system", "found on the system's library path"),
        _ => ("other", "found by the plugin"),
    };
    let (plugin_origin, plugin_reason) = match plugin.origin() {
        PluginOrigin::Option => ("option", "named by --plugin"),
        PluginOrigin::Environment => ("environment", "named by EBB_PLUGIN"),
        PluginOrigin::BesideExecutable => ("beside_executable", "installed with this command"),
        PluginOrigin::System => ("system", "found on the system's library path"),
        _ => ("bundled", "built into this command"),
    };
    // Starting it gives its version, and shows that it works.
    let in_process = EngineArgs { runtime: args.runtime, ..EngineArgs::default() };
    let engine = in_process.start(&plugin);
    let engine =
        engine.map_err(|failure| failure.within(format_args!("the runtime {reason} is not usable")))?;
    let info = engine.info();
    let isolated = EngineArgs { isolate: true, provider_library: args.provider_library, ..in_process };
    let providers = match isolated.start(&plugin) {
        Ok(isolated) => isolated.info().providers.clone(),
        Err(failure) => {
            note(format_args!("ebb: warning: other providers need an isolated engine: {failure}"));
            info.providers.clone()
        }
    };
    let path = location.path.to_string_lossy();
    // The built-in copy has a path only while this process lives.
    let plugin_path = (plugin.origin() != PluginOrigin::Bundled).then(|| plugin.path().to_string_lossy());
    let json = json!({
        "path": path,
        "version": info.runtime_version,
        "origin": origin,
        "providers": providers,
        "plugin": { "path": plugin_path, "version": info.plugin_version, "origin": plugin_origin },
    });
    console.report(&json, || {
        table([
            row![format!("ONNX Runtime {}", info.runtime_version), path],
            row!["", reason],
            row!["Providers", providers.join(", ")],
            row![format!("Ebb plugin {}", info.plugin_version), plugin_path.unwrap_or("no file".into())],
            row!["", plugin_reason],
        ])
    })
}
