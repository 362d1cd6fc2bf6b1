//! What a program says of its model, read without building it.

use backend::error::Result;
use model::onnx::OnnxFile;

use super::form::Form;
use super::model::{self as keys, DIMENSION};
use super::node::{FileNode, Loader};
use super::op_table::OP_TABLE;
use super::optimizer_file::is_optimizer_file;
use super::program::Program;
use crate::lowering::{from_model_error, split_stage};
use crate::optimizers::OPTIMIZER;
use crate::syntax::Value;

impl Program {
    fn with_model<T>(&self, read: impl FnOnce(FileNode) -> Result<T>) -> Result<T> {
        let loader = Loader::new(self, OP_TABLE)?;
        read(loader.root().at("model")).map_err(|error| self.place(error))
    }

    /// The plain values that the file and the choices give, under the keys of `--set`. A later one wins.
    pub(crate) fn model_settings(&self) -> Result<Vec<(String, Value)>> {
        self.with_model(|model| {
            let is_plain = |name: &str| {
                keys::KEYS.iter().any(|key| {
                    key.name == name
                        && name != "file"
                        && (name == "train" || !matches!(key.form, Form::Either(_)))
                })
            };
            let own = model.members()?.filter(|(member, _)| is_plain(&member.key));
            let mut settings =
                Vec::from_iter(own.map(|(member, node)| (format!("model.{}", member.key), node)));
            let root = model.loader.root();
            for (prefix, node, key) in
                [(DIMENSION, model, "dims"), ("opt.", model, OPTIMIZER), ("float.", root, "float")]
            {
                settings.extend(
                    node.members_of(key)?.map(|(member, node)| (format!("{prefix}{}", member.key), node)),
                );
            }
            settings.extend(
                ["replicas", "target"].into_iter().filter_map(|key| Some((key.to_owned(), root.get(key)?))),
            );
            let written = settings
                .into_iter()
                .filter_map(|(key, node)| Some((key, node.value("a value").ok()?.into_owned())));
            // A flag's path starts from the current folder, and the file's from its own.
            let written = written.map(|(key, value)| match value {
                Value::Text(kind) if key == "model.train" && is_optimizer_file(&kind) => {
                    (key, Value::Text(self.folder.join(kind).display().to_string()))
                }
                _ => (key, value),
            });
            let target = self.choices.target.iter().map(|target| {
                let name =
                    target.file.as_ref().map_or(target.name().to_owned(), |file| file.display().to_string());
                ("target".to_owned(), Value::Text(name))
            });
            Ok(written.chain(target).chain(self.choices.settings.iter().cloned()).collect())
        })
    }

    /// The flags that give the keys which hold several values.
    pub(crate) fn model_list_flags(&self) -> Result<Vec<String>> {
        self.with_model(|model| {
            let mut flags = Vec::new();
            for (input, shape) in model.members_of("shapes")? {
                let extents = Vec::from_iter(shape.wholes::<u64>()?.iter().map(u64::to_string));
                flags.extend(["--shape".to_owned(), format!("{}={}", input.key, extents.join(","))]);
            }
            for (key, flag) in [("freeze", "--freeze"), ("stages", "--stage")] {
                flags.extend(keys::globs(model, key)?.into_iter().flat_map(|glob| [flag.to_owned(), glob]));
            }
            Ok(flags)
        })
    }

    /// Whether one of the model's inputs has this symbolic axis.
    pub(crate) fn has_dimension(&self, name: &str) -> Result<bool> {
        let file = OnnxFile::open(&self.with_model(keys::file)?).map_err(from_model_error)?;
        Ok(file.dimension_names().any(|own| own == name))
    }

    /// How many IPUs the stages that are placed by hand use, if any are.
    pub(crate) fn ipus_of_stages(&self) -> Result<Option<u64>> {
        let stages = self.with_model(|model| keys::globs(model, "stages"))?;
        let ipu_of = |previous: &mut u32, stage: &String| {
            *previous = split_stage(stage, *previous).1;
            Some(u64::from(*previous) + 1)
        };
        Ok(stages.iter().scan(0, ipu_of).max())
    }
}
