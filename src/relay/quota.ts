const MAX_BYTES = { name: 16 * 2 ** 20, section: 64 * 2 ** 20 }

export const OVER_QUOTA = 'the relay keeps too much for this name or its token'

/** One name under one token. */
export interface Holder {
  readonly section: string
  readonly name: string
}

/** Backends and the broker have no token, so they share one section. */
export const holderOf = ({ name, group = '' }: { name: string; group?: string }): Holder => ({ section: group, name })

/** The most that a string takes in memory. */
export const stringBytes = (text: string): number => 40 + 2 * text.length

/** The memory that each name and each token make the relay keep beside the streams: sessions, requests and saves. */
export class Quota {
  readonly #sections = new Map<string, { bytes: number; names: Map<string, number> }>()

  fits({ section, name }: Holder, bytes: number): boolean {
    const kept = this.#sections.get(section)
    const [ofSection, ofName] = [kept?.bytes ?? 0, kept?.names.get(name) ?? 0]
    return bytes <= 0 || (ofSection + bytes <= MAX_BYTES.section && ofName + bytes <= MAX_BYTES.name)
  }

  /** Negative bytes free room. */
  add({ section, name }: Holder, bytes: number): void {
    const kept = this.#sections.get(section) ?? { bytes: 0, names: new Map<string, number>() }
    const ofName = (kept.names.get(name) ?? 0) + bytes
    kept.bytes += bytes
    if (ofName > 0) kept.names.set(name, ofName)
    else kept.names.delete(name)
    this.#sections.set(section, kept)
  }
}
