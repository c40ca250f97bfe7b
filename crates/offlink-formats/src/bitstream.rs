//! LLVM's bitstream: nested blocks of records, packed by abbreviations that the stream defines.
//!
//! The `llvm-bitcode` crate reads this format too, but allocates any length that a malformed file declares.

use anyhow::{Context, Result, bail, ensure};

use crate::bytes::Fields;

#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Literal(u64),
    Fixed(u32),
    Vbr(u32),
    Array,
    Char6,
    Blob,
}

pub(crate) type Abbreviation = std::rc::Rc<[Operand]>;

pub(crate) enum Item<'data> {
    Block(u64, Block<'data>),
    Record(Record<'data>),
}

#[derive(Default)]
pub(crate) struct Record<'data> {
    pub code: u64,
    pub fields: Vec<u64>,
    pub blob: &'data [u8],
}

impl Record<'_> {
    pub fn field(&self, index: usize) -> Result<u64> {
        let value = self.fields.get(index).copied();
        value.with_context(|| format!("missing field {index} in record with code {}", self.code))
    }

    /// Decodes a record that has one character per field.
    pub fn to_text(&self) -> String {
        self.fields.iter().map(|&field| char::from(field as u8)).collect()
    }
}

/// Reads the `count` lengths at the start of a `METADATA_STRINGS` blob.
pub(crate) fn read_string_lengths(data: &[u8], count: u64) -> Result<Vec<u64>> {
    let mut stream = Block::top_level(data);
    (0..count).map(|_| stream.read_vbr(6)).collect()
}

/// A cursor over the contents of one block. Nested blocks are skipped in constant time.
#[derive(Clone)]
pub(crate) struct Block<'data> {
    data: &'data [u8],
    bit_offset: u64,
    id_width: u32,
    abbreviations: Vec<Abbreviation>,
}

impl<'data> Block<'data> {
    /// Creates a cursor over the top level. `data` starts after the magic number.
    pub fn top_level(data: &'data [u8]) -> Self {
        Self { data, bit_offset: 0, id_width: 2, abbreviations: Vec::new() }
    }

    /// The unread bytes. The top level has no end marker, so callers use this to detect its end.
    pub fn rest(&self) -> &'data [u8] {
        self.data.get((self.bit_offset / 8) as usize..).unwrap_or_default()
    }

    pub fn next(&mut self) -> Result<Option<Item<'data>>> {
        loop {
            match self.read_fixed(self.id_width)? {
                0 => return Ok(None),
                1 => return self.read_nested_block().map(Some),
                2 => self.define_abbreviation()?,
                3 => return Ok(Some(Item::Record(self.read_unabbreviated_record()?))),
                id => return Ok(Some(Item::Record(self.read_abbreviated_record(id - 4)?))),
            }
        }
    }

    /// Sets the initial abbreviations, which BLOCKINFO defines for each block id.
    pub fn with_abbreviations(self, abbreviations: &[Abbreviation]) -> Self {
        Self { abbreviations: abbreviations.to_vec(), ..self }
    }

    /// Returns the abbreviations that this BLOCKINFO block defines for `block_id`.
    pub fn read_abbreviations(&self, block_id: u64) -> Result<Vec<Abbreviation>> {
        const SET_BLOCK_ID: u64 = 1;
        let (mut cursor, mut current_id, mut abbreviations) = (self.clone(), None, Vec::new());
        loop {
            let item = cursor.next()?;
            let defined = std::mem::take(&mut cursor.abbreviations);
            if current_id == Some(block_id) {
                abbreviations.extend(defined);
            }
            match item {
                Some(Item::Record(record)) if record.code == SET_BLOCK_ID => {
                    current_id = Some(record.field(0)?)
                }
                Some(_) => {}
                None => return Ok(abbreviations),
            }
        }
    }

    /// Returns the bit offset in `file` of each field of the next record, which must be unabbreviated.
    pub fn read_field_offsets(&mut self, file: &[u8]) -> Result<Vec<usize>> {
        let start = file.subslice_range(self.data).expect("a block is part of its file").start * 8;
        loop {
            match self.read_fixed(self.id_width)? {
                2 => self.define_abbreviation()?,
                3 => break,
                _ => bail!("expected an unabbreviated record"),
            }
        }
        self.read_vbr(6)?;
        let count = self.read_length(6)?;
        let read_offset = |_| {
            let offset = start + self.bit_offset as usize;
            self.read_vbr(6).map(|_| offset)
        };
        (0..count).map(read_offset).collect()
    }

    fn read_nested_block(&mut self) -> Result<Item<'data>> {
        let id = self.read_vbr(8)?;
        let id_width = self.read_width(4)?;
        ensure!(id_width >= 2, "invalid abbreviation id width {id_width}");
        self.align();
        let size = self.read_fixed(32)? * 4;
        let block = Self { id_width, ..Self::top_level(self.read_bytes(size)?) };
        Ok(Item::Block(id, block))
    }

    fn define_abbreviation(&mut self) -> Result<()> {
        let mut operands = Vec::new();
        for _ in 0..self.read_length(5)? {
            let is_literal = self.read_fixed(1)? == 1;
            operands.push(match if is_literal { 0 } else { self.read_fixed(3)? } {
                _ if is_literal => Operand::Literal(self.read_vbr(8)?),
                1 => Operand::Fixed(self.read_width(5)?),
                2 => Operand::Vbr(self.read_width(5)?),
                3 => Operand::Array,
                4 => Operand::Char6,
                5 => Operand::Blob,
                encoding => bail!("unsupported operand encoding {encoding}"),
            });
        }
        self.abbreviations.push(operands.into());
        Ok(())
    }

    fn read_unabbreviated_record(&mut self) -> Result<Record<'data>> {
        let code = self.read_vbr(6)?;
        let fields = (0..self.read_length(6)?).map(|_| self.read_vbr(6)).collect::<Result<_>>()?;
        Ok(Record { code, fields, blob: &[] })
    }

    fn read_abbreviated_record(&mut self, index: u64) -> Result<Record<'data>> {
        let operands = self.abbreviations.get(index as usize);
        let operands = operands.with_context(|| format!("undefined abbreviation {index}"))?.clone();
        let mut operands = operands.iter().copied();
        let code = self.read_scalar(operands.next())?;
        let mut record = Record { code, ..Record::default() };
        while let Some(operand) = operands.next() {
            match operand {
                Operand::Array => {
                    let element = operands.next();
                    for _ in 0..self.read_length(6)? {
                        record.fields.push(self.read_scalar(element)?);
                    }
                }
                Operand::Blob => {
                    let size = self.read_vbr(6)?;
                    self.align();
                    record.blob = self.read_bytes(size)?;
                    self.align();
                }
                _ => record.fields.push(self.read_scalar(Some(operand))?),
            }
        }
        Ok(record)
    }

    fn read_scalar(&mut self, operand: Option<Operand>) -> Result<u64> {
        const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
        match operand {
            Some(Operand::Literal(value)) => Ok(value),
            Some(Operand::Fixed(width) | Operand::Vbr(width @ 0)) => self.read_fixed(width),
            Some(Operand::Vbr(width)) => self.read_vbr(width),
            Some(Operand::Char6) => Ok(CHAR6[self.read_fixed(6)? as usize].into()),
            _ => bail!("malformed abbreviation"),
        }
    }

    /// Reads an element count. Each element takes at least one of the remaining bits.
    fn read_length(&mut self, width: u32) -> Result<u64> {
        let length = self.read_vbr(width)?;
        ensure!(length <= self.rest().len() as u64 * 8, "record length {length} exceeds the block size");
        Ok(length)
    }

    fn read_width(&mut self, width: u32) -> Result<u32> {
        let value = self.read_vbr(width)?;
        ensure!(value <= 32, "field width {value} exceeds 32 bits");
        Ok(value as u32)
    }

    fn read_fixed(&mut self, width: u32) -> Result<u64> {
        let shift = self.bit_offset % 8;
        let word = self.data.integer(self.bit_offset / 8, (shift + u64::from(width)).div_ceil(8))?;
        self.bit_offset += u64::from(width);
        Ok(word >> shift & ((1 << width) - 1))
    }

    fn read_vbr(&mut self, width: u32) -> Result<u64> {
        let continuation_bit = 1 << (width - 1);
        let mut value = 0;
        for shift in (0..64).step_by((width as usize - 1).max(1)) {
            let chunk = self.read_fixed(width)?;
            value |= (chunk & !continuation_bit) << shift;
            if chunk & continuation_bit == 0 {
                return Ok(value);
            }
        }
        bail!("VBR value exceeds 64 bits")
    }

    fn align(&mut self) {
        self.bit_offset = self.bit_offset.next_multiple_of(32);
    }

    fn read_bytes(&mut self, size: u64) -> Result<&'data [u8]> {
        let bytes = self.data.range(self.bit_offset / 8, size)?;
        self.bit_offset += size * 8;
        Ok(bytes)
    }
}
