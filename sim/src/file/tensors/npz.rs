//! NumPy's `.npz` format: a zip archive of `.npy` files.

use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom, Write};
use std::path::Path;

use traces::text;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, System, ZipArchive, ZipWriter};

use super::entry::{Entry, Location};
use super::{malformed, npy};
use crate::{Array, Error, Result, limits};

/// No deflated byte stands for more bytes than this.
const MAX_INFLATION: u64 = 1032;

pub(super) fn open(path: &Path, file: File, length: u64) -> Result<Vec<Entry>> {
    let damaged = |cause| malformed(path, format!("the archive is damaged or cut short ({cause})"));
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    let (mut entries, mut inflated) = (Vec::new(), 0u64);
    for index in 0..archive.len() {
        let mut member = archive.by_index(index).map_err(damaged)?;
        let file_name = member.name().map_err(damaged)?.into_owned();
        if file_name.ends_with("data.pkl") {
            return Err(malformed(path, "it is a PyTorch pickle")
                .with_help("save it again with `safetensors.torch.save_file`"));
        }
        // Archivers add folders and notes of their own.
        let Some(name) = file_name.strip_suffix(".npy").filter(|name| !name.starts_with("__MACOSX/")) else {
            continue;
        };
        let (bytes, deflated) = (member.compressed_size(), member.compression() != CompressionMethod::Stored);
        let size =
            member.size().min(bytes.min(length).saturating_mul(if deflated { MAX_INFLATION } else { 1 }));
        inflated = inflated.saturating_add(size);
        check_inflation(path, length, inflated)?;
        let npy::Header { shape, layout, bytes: header } = npy::read_header(&mut member, size)
            .map_err(|why| malformed(path, format!("in `{file_name}`, {why}")))?;
        let offset = member.data_start().unwrap_or_default();
        let location = Location::Member { offset, bytes, deflated, header, checksum: member.crc32() };
        entries.push(Entry { name: name.to_owned(), shape, path: path.to_owned(), layout, location });
    }
    if entries.is_empty() && !archive.is_empty() {
        return Err(malformed(path, "the archive holds no `.npy` file"));
    }
    Ok(entries)
}

fn check_inflation(path: &Path, length: u64, inflated: u64) -> Result<()> {
    let (bytes, factor) = limits::INFLATION;
    if inflated <= bytes.max(length.saturating_mul(factor)) {
        return Ok(());
    }
    let (path, length, bytes) = (path.display(), text::bytes(length), text::bytes(bytes));
    Err(Error::limit(format!(
        "the {length} of `{path}` expand to over {bytes}, and more than {factor} times"
    ))
    .with_help("if that is meant, save it uncompressed, with `numpy.savez`"))
}

pub(super) fn write(to: impl Write + Seek, arrays: &[(&str, &Array)]) -> io::Result<()> {
    let mut archive = ZipWriter::new(Deferring { file: Ok(to), position: 0, end: 0 });
    for (name, array) in arrays {
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .last_modified_time(DateTime::default())
            .system(System::Unix)
            .large_file(array.bytes().len() >= 1 << 31);
        archive.start_file(format!("{name}.npy"), options)?;
        npy::write(&mut archive, array)?;
    }
    archive.finish()?.file.map(drop)
}

/// Keeps its first error for the end, since an archive that has met one complains on stderr as it is dropped.
struct Deferring<W> {
    file: io::Result<W>,
    position: u64,
    end: u64,
}

impl<W> Deferring<W> {
    fn attempt(&mut self, action: impl FnOnce(&mut W) -> io::Result<()>) {
        if let Ok(Err(cause)) = self.file.as_mut().map(action) {
            self.file = Err(cause);
        }
    }
}

impl<W: Write> Write for Deferring<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|file| file.write_all(bytes));
        self.position += bytes.len() as u64;
        self.end = self.end.max(self.position);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(W::flush);
        Ok(())
    }
}

impl<W: Seek> Seek for Deferring<W> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.attempt(|file| file.seek(to).map(drop));
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
            SeekFrom::End(offset) => self.end.saturating_add_signed(offset),
        };
        Ok(self.position)
    }
}
