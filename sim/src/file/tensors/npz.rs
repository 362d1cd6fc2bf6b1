//! NumPy's `.npz` format: a zip archive of `.npy` files.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::sync::Arc;

use backend::error::{Error, Result};
use backend::limits;
use traces::text;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, System, ZipArchive, ZipWriter};

use super::content::{OutgoingTensor, Payload};
use super::entry::{Entry, Extent, Location, Packing, malformed};
use super::npy;
use crate::storage::{Sink, SourceFile};

/// No deflated byte stands for more bytes than this.
const MAX_INFLATION: u64 = 1032;

pub(super) fn open(source: &Arc<SourceFile>, file: File) -> Result<Vec<Entry>> {
    let (path, length) = (&source.path, source.bytes());
    let damaged = |cause| malformed(path, format!("the archive is damaged or cut short ({cause})"));
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    if archive.has_duplicate_names() {
        return Err(malformed(path, "the archive has two members of one name").with_help("save it again"));
    }
    let (mut entries, mut inflated) = (Vec::new(), 0u64);
    for index in 0..archive.len() {
        let mut member = archive.by_index(index).map_err(damaged)?;
        let file_name = member.name().map_err(damaged)?.into_owned();
        if file_name.ends_with("data.pkl") {
            return Err(malformed(path, "it is a PyTorch pickle")
                .with_help("save it again with `safetensors.torch.save_file`"));
        }
        // NumPy tells an array by its first bytes. Archivers add folders and notes of their own.
        let mut start = Vec::new();
        member
            .by_ref()
            .take(npy::MAGIC.len() as u64)
            .read_to_end(&mut start)
            .map_err(|cause| damaged(cause.into()))?;
        if start != npy::MAGIC && (!file_name.ends_with(".npy") || file_name.starts_with("__MACOSX/")) {
            continue;
        }
        let (bytes, deflated) = (member.compressed_size(), member.compression() != CompressionMethod::Stored);
        let unpacked_bytes =
            member.size().min(bytes.min(length).saturating_mul(if deflated { MAX_INFLATION } else { 1 }));
        inflated = inflated.saturating_add(unpacked_bytes);
        check_inflation(path, length, inflated)?;
        let npy::Header { shape, encoding, bytes: header } =
            npy::read_header(&mut start.chain(&mut member), unpacked_bytes)
                .map_err(|why| malformed(path, format!("in `{file_name}`, {why}")))?;
        let packing = Some(Packing { deflated, unpacked_bytes, checksum: member.crc32() });
        let extent = Extent { offset: member.data_start().unwrap_or_default(), bytes, header, packing };
        let (name, location) = (tensor_name(&file_name).to_owned(), Location::File(source.clone(), extent));
        entries.push(Entry { name, shape, origin: path.clone(), encoding, location });
    }
    if entries.is_empty() && !archive.is_empty() {
        return Err(malformed(path, "the archive holds no `.npy` file"));
    }
    Ok(entries)
}

fn tensor_name(member: &str) -> &str {
    member.strip_suffix(".npy").unwrap_or(member)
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

/// With an `old` archive, all its members that are not replaced are copied as they are, arrays or not.
pub(super) fn write(sink: &mut Sink, items: &[OutgoingTensor], old: Option<&SourceFile>) -> io::Result<()> {
    if sink.can_seek {
        fill(ZipWriter::new(&mut sink.writer), items, old)
    } else {
        fill(ZipWriter::new_stream(&mut sink.writer), items, old)
    }
}

fn fill(
    archive: ZipWriter<impl Write + Seek>,
    items: &[OutgoingTensor],
    old: Option<&SourceFile>,
) -> io::Result<()> {
    // Dropped after a failure, it would try to finish the archive, and complain on stderr.
    let mut archive = ManuallyDrop::new(archive);
    let written = || items.iter().filter(|item| old.is_none() || matches!(item.content, Payload::New(_)));
    if let Some(old) = old {
        let replaced = written().map(|item| item.name).collect();
        old.read_again(|file| Ok(copy_members(file, &replaced, &mut archive)))
            .map_err(io::Error::other)??;
    }
    for item in written() {
        let bytes =
            item.shape.iter().fold(item.stored.size().unwrap_or(usize::MAX), |all, &n| all.saturating_mul(n));
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .last_modified_time(DateTime::default())
            .system(System::Unix)
            .large_file(bytes >= 1 << 31);
        archive.start_file(format!("{}.npy", item.name), options)?;
        npy::write(&mut *archive, item)?;
    }
    archive.flush()?;
    ManuallyDrop::into_inner(archive).finish()?;
    Ok(())
}

fn copy_members(
    from: &File,
    replaced: &BTreeSet<&str>,
    to: &mut ZipWriter<impl Write + Seek>,
) -> io::Result<()> {
    let mut old = ZipArchive::new(BufReader::new(from))?;
    to.set_raw_comment(old.comment().into())?;
    for index in 0..old.len() {
        let member = old.by_index_raw(index)?;
        if !replaced.contains(tensor_name(&member.name()?)) {
            to.raw_copy_file(member)?;
        }
    }
    Ok(())
}
