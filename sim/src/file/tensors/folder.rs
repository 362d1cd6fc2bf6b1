//! Finds a model's files as `transformers` does: one file, an index of shards, or a folder that holds either.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use backend::error::{Error, Result};

use super::collection::{Collection, Contents};
use super::entry::malformed;
use super::{format, shapes};
use crate::file::document::Document;
use crate::file::extension::extension;
use crate::file::json::Member;

const MAIN_FILE: &str = "model.safetensors";
const MAIN_INDEX: &str = "model.safetensors.index.json";
const INDEX_ENDING: &str = ".safetensors.index.json";

/// Without a main file or index, a folder's files with the first of these endings that it has are the model.
const ENDINGS: [&str; 4] = [INDEX_ENDING, ".safetensors", ".npz", ".npy"];

/// The extensions of weights that other libraries save.
const FOREIGN: [&str; 9] = ["bin", "pt", "pth", "ckpt", "h5", "msgpack", "ot", "gguf", "onnx"];

/// What a trainer saves beside the weights, in those formats.
const TRAINER_FILES: [&str; 5] = ["training_args", "optimizer", "scheduler", "scaler", "rng_state"];

/// The tensors of a `.npy`, `.npz` or `.safetensors` file, a model folder or a JSON file of shapes.
///
/// The one array of a `.npy` file has an empty name.
pub(crate) fn open(path: &Path) -> Result<Collection> {
    let contents = if path.is_dir() { open_folder(path) } else { open_file(path) }?;
    Collection::new(path.display().to_string(), contents)
}

/// Whether a file is one part of a model, by its name or by an index beside it.
pub(super) fn is_shard(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let lists_it = |index: Document| {
        let files = weight_map(&index).unwrap_or_default().iter().filter_map(|member| member.value.as_text());
        let files: BTreeSet<&str> = files.collect();
        files.len() > 1 && files.contains(&*name)
    };
    let folder = path.with_file_name(".");
    let indexes = file_names(&folder).into_iter().flatten().filter(|name| name.ends_with(".index.json"));
    ShardName::parse(&name).is_some()
        || indexes.filter_map(|index| Document::read(&folder.join(index)).ok()).any(lists_it)
}

fn open_file(path: &Path) -> Result<Contents> {
    if extension(path) != "json" {
        return Ok(format::open(path)?.1);
    }
    let document = Document::read(path)?;
    let contents = match weight_map(&document) {
        Some(weights) => open_shards(path, weights),
        None => shapes::read(path, &document.root).map(Contents::from),
    };
    let mut contents = contents.map_err(|error| document.place(error))?;
    contents.indexes.push(path.to_owned());
    Ok(contents)
}

fn weight_map(index: &Document) -> Option<&[Member]> {
    index.root.get("weight_map")?.members().ok()
}

/// Each shard that the index names is read whole, whether or not the index lists all its tensors.
fn open_shards(index: &Path, weights: &[Member]) -> Result<Contents> {
    let mut contents = Contents::default();
    let mut shards: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for Member { key: name, value, .. } in weights {
        let file = value.as_text().ok_or_else(|| value.mismatch("the name of a shard"))?;
        if !shards.contains_key(file) {
            let (_, shard) = format::open(&index.with_file_name(file)).map_err(|error| value.blame(error))?;
            shards.insert(file, shard.entries.iter().map(|entry| entry.name.clone()).collect());
            contents.extend(shard);
        }
        if !shards[file].contains(name) {
            return Err(value.blame(Error::invalid(format!("the shard `{file}` has no tensor `{name}`"))));
        }
    }
    check_complete(&index.with_file_name(""), shards.into_keys())?;
    Ok(contents)
}

fn open_folder(folder: &Path) -> Result<Contents> {
    let (names, configuration) = (file_names(folder)?, folder.join("config.json"));
    let named = Document::read(&configuration)
        .ok()
        .and_then(|config| Some(config.root.get("transformers_weights")?.as_text()?.to_owned()));
    let usual = [MAIN_FILE, MAIN_INDEX].into_iter().find(|main| names.iter().any(|name| name == main));
    let chosen = match named.as_deref().or(usual) {
        Some(main) => vec![main],
        None => loose_files(folder, &names)?,
    };
    let mut contents = Contents::default();
    for name in chosen {
        let mut file = open_file(&folder.join(name))?;
        for entry in file.entries.iter_mut().filter(|entry| entry.name.is_empty()) {
            entry.name = stem(name).to_owned();
        }
        contents.extend(file);
    }
    contents.indexes.extend(configuration.exists().then_some(configuration));
    Ok(contents)
}

/// The files that make up a folder with no main file, if they can only be the whole model.
fn loose_files<'n>(folder: &Path, names: &'n [String]) -> Result<Vec<&'n str>> {
    let with_ending = |ending: &str| {
        let names = names.iter().map(String::as_str).filter(|name| name.ends_with(ending));
        Some(names.collect::<Vec<_>>()).filter(|names| !names.is_empty())
    };
    let chosen = ENDINGS.into_iter().find_map(with_ending).unwrap_or_default();
    // A model's own weights may be there in two formats, under one name.
    let is_also_chosen = |name: &str| {
        let base = |name: &str| name.split(['.', '-']).next().map(str::to_owned);
        chosen.iter().any(|own| base(own) == base(name))
    };
    let is_foreign = |name: &&String| {
        FOREIGN.contains(&extension(Path::new(name)).as_str()) && !TRAINER_FILES.contains(&stem(name))
    };
    let is_whole_model = |name: &&str| name.ends_with(INDEX_ENDING) || name.starts_with("model-");
    let foreign = names.iter().filter(is_foreign).find(|name| !is_also_chosen(name));
    if let Some(foreign) = foreign.filter(|_| !chosen.iter().any(is_whole_model)) {
        return Err(malformed(folder, format!("its weights are in `{foreign}`, whose format is not read"))
            .with_help(
                "save them as `model.safetensors`, with `save_pretrained` or `safetensors.torch.save_file`",
            ));
    } else if chosen.is_empty() {
        return Err(malformed(folder, "the folder has no `.safetensors`, `.npz` or `.npy` file"));
    }
    check_complete(folder, chosen.iter().copied())?;
    Ok(chosen)
}

/// Shards say in their names how many they are.
fn check_complete<'n>(folder: &Path, names: impl Iterator<Item = &'n str>) -> Result<()> {
    let names: BTreeSet<&str> = names.collect();
    for shard in names.iter().filter_map(|name| ShardName::parse(name)) {
        let ShardName { before, digits, number, after, count } = shard;
        // Some tools count from 0, and then have no shard with the number `count`.
        let name = |number: u64| format!("{before}-{number:0digits$}-of-{after}");
        let first = u64::from(!names.contains(name(0).as_str()));
        let neighbours = [first, number.saturating_add(1)].into_iter().filter(|&other| other - first < count);
        if let Some(missing) = neighbours.map(name).find(|name| !names.contains(name.as_str())) {
            return Err(malformed(folder, format!("the shard `{missing}` is missing"))
                .with_help("download or save the model again"));
        }
    }
    Ok(())
}

/// A name such as `model-00002-of-00003.safetensors`.
struct ShardName<'n> {
    before: &'n str,
    digits: usize,
    number: u64,
    /// The count and the extension.
    after: &'n str,
    count: u64,
}

impl<'n> ShardName<'n> {
    fn parse(name: &'n str) -> Option<Self> {
        let (start, after) = name.rsplit_once("-of-")?;
        let (before, number) = start.rsplit_once('-')?;
        let count = after.split('.').next()?.parse().ok()?;
        Some(Self { before, digits: number.len(), number: number.parse().ok()?, after, count })
    }
}

/// In order, without the hidden ones.
fn file_names(folder: &Path) -> Result<Vec<String>> {
    let listed: std::io::Result<Vec<PathBuf>> =
        std::fs::read_dir(folder).and_then(|files| files.map(|file| Ok(file?.file_name().into())).collect());
    let listed = listed.map_err(|cause| Error::io("read", folder, &cause))?;
    let mut names: Vec<String> = listed.iter().map(|name| name.display().to_string()).collect();
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    Ok(names)
}

fn stem(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}
