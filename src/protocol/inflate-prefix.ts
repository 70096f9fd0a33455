// Reads the first bytes of a zlib stream (RFC 1950 and 1951) without allocating. Learning a compressed packet's id
// through zlib costs several times as much as passing the packet on, and a whole inflate can cost 8 MiB.
//
// Where zlib accepts a stream, this gives the same bytes or throws. It does not look for faults beyond the prefix:
// the receiver's own inflate finds those, and then acts on none of the packet.
import { ProtocolError } from './fields.ts'

/** Real encoders fill the prefix from their first block. A run of empty ones is only a way to waste our time. */
const MAX_BLOCKS = 1024
const MAX_DYNAMIC_BLOCKS = 8

const END_OF_BLOCK = 256
const LENGTH_ORDER = Uint8Array.of(16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15)
const REVERSED_7_BITS = Uint8Array.from({ length: 128 }, (_, value) =>
  Number.parseInt([...value.toString(2).padStart(7, '0')].reverse().join(''), 2),
)

/** A canonical Huffman code: `lengths[start + symbol]`, and how many symbols have each length. */
interface Code {
  lengths: Uint8Array
  start: number
  counts: Uint16Array
}

function fixedCode(size: number, lengthOf: (symbol: number) => number): Code {
  const lengths = Uint8Array.from({ length: size }, (_, symbol) => lengthOf(symbol))
  const counts = Uint16Array.from({ length: 16 }, (_, length) => lengths.filter((each) => each === length).length)
  return { lengths, start: 0, counts }
}

const FIXED_LITERALS = fixedCode(288, (symbol) => (symbol < 144 || symbol >= 280 ? 8 : symbol < 256 ? 9 : 7))
const FIXED_DISTANCES = fixedCode(32, () => 5)

// Scratch space. One call runs at a time.
const lengths = new Uint8Array(320 + 138)
const literals: Code = { lengths, start: 0, counts: new Uint16Array(16) }
const distances: Code = { lengths, start: 0, counts: new Uint16Array(16) }
const headerLengths = new Uint8Array(19)
const nextCode = new Uint16Array(9)
const headerTable = new Uint8Array(128)
const cursor = { input: Buffer.alloc(0) as Uint8Array, bit: 0, endBit: 0 }

function malformed(): never {
  throw new ProtocolError('a compressed packet is not a valid zlib stream')
}

/** Up to 16 bits. */
function bits(count: number): number {
  const { input, bit } = cursor
  if (bit + count > cursor.endBit) malformed()
  cursor.bit = bit + count
  const at = bit >> 3
  let window = input[at] ?? 0
  if ((bit & 7) + count > 8) window |= (input[at + 1] as number) << 8
  if ((bit & 7) + count > 16) window |= (input[at + 2] as number) << 16
  return (window >> (bit & 7)) & ((1 << count) - 1)
}

/** So few symbols are read that searching for each costs less than building a table. */
function readSymbol({ lengths, start, counts }: Code): number {
  let rank = 0
  for (let length = 1; length < 16; length++) {
    rank = (rank << 1) | bits(1)
    const count = counts[length] as number
    if (rank < count) {
      for (let at = start; ; at++) if (lengths[at] === length && rank-- === 0) return at - start
    }
    rank -= count
  }
  return malformed()
}

/** Fills `headerTable`: for each 7 bits of input, the symbol that they start with and, in the low bits, its length. */
function readHeaderCode(size: number): void {
  for (let length = 0; length < 9; length++) nextCode[length] = 0
  for (let i = 0; i < 19; i++) {
    const length = i < size ? bits(3) : 0
    headerLengths[LENGTH_ORDER[i] as number] = length
    if (length > 0) nextCode[length + 1] = (nextCode[length + 1] as number) + (128 >> length)
  }
  for (let length = 2; length < 9; length++) {
    nextCode[length] = (nextCode[length] as number) + (nextCode[length - 1] as number)
  }
  if (nextCode[8] !== 128) malformed()
  for (let symbol = 0; symbol < 19; symbol++) {
    const length = headerLengths[symbol] as number
    if (length === 0) continue
    const code = nextCode[length] as number
    nextCode[length] = code + (128 >> length)
    for (let at = REVERSED_7_BITS[code] as number; at < 128; at += 1 << length) headerTable[at] = (symbol << 3) | length
  }
}

/** The hot loop: the data starts only after some 300 code lengths, so it keeps its bits in local variables. */
function readDynamicCodes(): void {
  const literalCount = bits(5) + 257
  const total = literalCount + bits(5) + 1
  readHeaderCode(bits(4) + 4)
  const { input, endBit } = cursor
  const { counts } = literals
  for (let length = 0; length < 16; length++) counts[length] = distances.counts[length] = 0
  const last = (endBit >> 3) - 1
  let at = cursor.bit >> 3
  let held = -(cursor.bit & 7)
  let window = 0
  if (held < 0) {
    window = (input[at++] as number) >> -held
    held += 8
  }
  for (let filled = 0; filled < total; ) {
    if (held < 14) {
      // A whole stream has its data and a four-byte checksum still to come.
      if (at >= last) malformed()
      window |= ((input[at] as number) | ((input[at + 1] as number) << 8)) << held
      at += 2
      held += 16
    }
    const entry = headerTable[window & 127] as number
    const symbol = entry >> 3
    window >>= entry & 7
    held -= entry & 7
    if (symbol < 16) {
      lengths[filled++] = symbol
      counts[symbol] = (counts[symbol] as number) + 1
      continue
    }
    if (symbol === 16 && filled === 0) malformed()
    const extra = symbol === 16 ? 2 : symbol === 17 ? 3 : 7
    const length = symbol === 16 ? (lengths[filled - 1] as number) : 0
    const repeat = (window & ((1 << extra) - 1)) + (symbol === 18 ? 11 : 3)
    window >>= extra
    held -= extra
    counts[length] = (counts[length] as number) + repeat
    for (const stop = filled + repeat; filled < stop; ) lengths[filled++] = length
    if (filled > total) malformed()
  }
  cursor.bit = at * 8 - held
  distances.start = literalCount
  for (let symbol = literalCount; symbol < total; symbol++) {
    const length = lengths[symbol] as number
    counts[length] = (counts[length] as number) - 1
    distances.counts[length] = (distances.counts[length] as number) + 1
  }
}

function copyStored(output: Uint8Array, from: number, wanted: number): number {
  cursor.bit = (cursor.bit + 7) & ~7
  const length = bits(16)
  if (bits(16) !== (length ^ 0xffff)) malformed()
  const stop = Math.min(wanted, from + length)
  for (let filled = from; filled < stop; filled++) output[filled] = bits(8)
  return stop
}

function copyCoded(literals: Code, distances: Code, output: Uint8Array, from: number, wanted: number): number {
  let filled = from
  while (filled < wanted) {
    const symbol = readSymbol(literals)
    if (symbol === END_OF_BLOCK) break
    if (symbol < END_OF_BLOCK) {
      output[filled++] = symbol
      continue
    }
    // Lengths and distances are a few leading bits, given by the symbol, and then that many plain ones.
    const index = symbol - 257
    if (index > 28) malformed()
    const extra = (index >> 2) - 1
    const length = index === 28 ? 258 : 3 + (index < 8 ? index : ((4 + (index & 3)) << extra) + bits(extra))
    const code = readSymbol(distances)
    const distance = 1 + (code < 4 ? code : ((2 + (code & 1)) << ((code >> 1) - 1)) + bits((code >> 1) - 1))
    if (distance > filled) malformed()
    for (const stop = Math.min(wanted, filled + length); filled < stop; filled++) {
      output[filled] = output[filled - distance] as number
    }
  }
  return filled
}

/** Inflates up to `wanted` bytes of `input[start..end)` into `output`, and returns how many there were. */
export function inflatePrefix(
  input: Uint8Array,
  start: number,
  end: number,
  output: Uint8Array,
  wanted: number,
): number {
  cursor.input = input
  cursor.bit = start * 8
  cursor.endBit = end * 8
  const method = bits(8)
  const flags = bits(8)
  // This also turns away gzip, which minecraft-protocol would inflate.
  if ((method & 15) !== 8 || ((method << 8) | flags) % 31 !== 0 || flags & 0x20) malformed()
  let filled = 0
  for (let blocks = 0, dynamic = 0; blocks < MAX_BLOCKS; blocks++) {
    const final = bits(1)
    const kind = bits(2)
    if (kind === 0) filled = copyStored(output, filled, wanted)
    else if (kind === 1) filled = copyCoded(FIXED_LITERALS, FIXED_DISTANCES, output, filled, wanted)
    else if (kind === 3) malformed()
    else if (++dynamic > MAX_DYNAMIC_BLOCKS) break
    else {
      readDynamicCodes()
      filled = copyCoded(literals, distances, output, filled, wanted)
    }
    if (final || filled === wanted) return filled
  }
  throw new ProtocolError('a compressed packet starts with too many tiny blocks')
}
