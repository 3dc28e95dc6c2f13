//! Where the drop-in for ONNX Runtime is.

use std::env;
use std::path::{self, Path, PathBuf};

use ebb_cli::error::{Failure, Result};

/// Its paths from the plugin's folder or the command's, in a build and in an installation.
const PLACES: [&str; 3] =
    ["libebb_drop_in.so", "ebb/drop-in/libonnxruntime.so.1", "../lib/ebb/drop-in/libonnxruntime.so.1"];

/// `None` if none is given or found. A command that carries its own plugin comes without one.
pub fn find(given: Option<&Path>, plugin: &Path) -> Result<Option<PathBuf>> {
    if let Some(path) = given {
        return path
            .metadata()
            .and_then(|_| path::absolute(path))
            .map(Some)
            .map_err(Failure::file("open", path));
    }
    let command = env::current_exe()?;
    let folders = [plugin, &command].into_iter().filter_map(Path::parent);
    Ok(folders.flat_map(|folder| PLACES.map(|place| folder.join(place))).find(|path| path.is_file()))
}
