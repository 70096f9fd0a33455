// Java's `writeUTF` and `readUTF`: a big-endian 16-bit byte count, then each UTF-16 unit on its own in one to
// three bytes. NUL takes two. The reader also accepts a raw NUL and overlong forms, because Java's does.

/** Bytes that `writeUtf` takes, with the count. */
export function utfSize(text: string): number {
  let size = 2 + text.length
  for (let i = 0; i < text.length; i++) {
    const unit = text.charCodeAt(i)
    if (unit > 0x7ff) size += 2
    else if (unit > 0x7f || unit === 0) size += 1
  }
  return size
}

/** Returns the offset after the string. */
export function writeUtf(target: Uint8Array, offset: number, text: string): number {
  let at = offset + 2
  for (let i = 0; i < text.length; i++) {
    const unit = text.charCodeAt(i)
    if (unit > 0 && unit < 0x80) {
      target[at++] = unit
      continue
    }
    if (unit < 0x800) {
      target[at++] = 0xc0 | (unit >> 6)
    } else {
      target[at++] = 0xe0 | (unit >> 12)
      target[at++] = 0x80 | ((unit >> 6) & 0x3f)
    }
    target[at++] = 0x80 | (unit & 0x3f)
  }
  const length = at - offset - 2
  target[offset] = length >> 8
  target[offset + 1] = length
  return at
}

/** Where the string at `offset` says that it ends. Past `data.length` if it is cut short. */
export function utfEnd(data: Uint8Array, offset: number): number {
  if (offset + 2 > data.length) return offset + 2
  return offset + 2 + (((data[offset] as number) << 8) | (data[offset + 1] as number))
}

/**
 * Returns the text of the whole string from `offset` to `end`, or the offset of the first bad sequence. It is faster
 * with `words`, a view of the same bytes.
 */
export function readUtf(data: Buffer, offset: number, end: number, words?: DataView): string | number {
  const start = offset + 2
  return isAscii(data, start, end, words) ? data.toString('latin1', start, end) : readUnits(data, start, end)
}

function isAscii(data: Buffer, start: number, end: number, words?: DataView): boolean {
  let bits = 0
  let at = start
  if (words) for (; at + 4 <= end; at += 4) bits |= words.getInt32(at, true)
  for (; at + 4 <= end; at += 4) {
    bits |= (data[at] as number) | (data[at + 1] as number) | (data[at + 2] as number) | (data[at + 3] as number)
  }
  while (at < end) bits |= data[at++] as number
  return (bits & 0x80808080) === 0
}

function readUnits(data: Buffer, start: number, end: number): string | number {
  const units: number[] = []
  for (let at = start; at < end; ) {
    const lead = data[at] as number
    const width = lead < 0x80 ? 1 : lead >> 5 === 0b110 ? 2 : lead >> 4 === 0b1110 ? 3 : 0
    if (width === 0 || at + width > end) return at
    let unit = width === 1 ? lead : lead & (0x7f >> width)
    for (let i = 1; i < width; i++) {
      const next = data[at + i] as number
      if (next >> 6 !== 0b10) return at
      unit = (unit << 6) | (next & 0x3f)
    }
    units.push(unit)
    at += width
  }
  return Buffer.from(Uint16Array.from(units).buffer).toString('utf16le')
}
