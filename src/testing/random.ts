/** Numbers from 0 up to 1 that depend on the seed alone: a counter, put through an integer hash. */
export function seededRandom(seed: number): () => number {
  let counter = Math.imul(seed, 0x632be5ab)
  return () => {
    counter = (counter + 0x9e3779b9) | 0
    let mixed = Math.imul(counter ^ (counter >>> 16), 0x85ebca6b)
    mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35)
    return ((mixed ^ (mixed >>> 16)) >>> 0) / 2 ** 32
  }
}
