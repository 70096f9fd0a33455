import { isDeepStrictEqual } from 'node:util'
import { parse, TomlError } from 'smol-toml'
import { CraftbusError, reasonOf } from '../base/errors.ts'
import { readText, savingHint } from './text-file.ts'

export type KeyPath = readonly PropertyKey[]

/** A parsed TOML file whose errors name the line and the key. They never quote a line, which may hold a token. */
export class TomlFile {
  readonly path: string
  readonly data: Record<string, unknown>
  readonly #text: string

  constructor(path: string, text: string) {
    this.path = path
    this.#text = text
    try {
      this.data = parse(this.#text)
    } catch (error) {
      if (!(error instanceof TomlError)) throw error
      const reason = error.message.split('\n')[0]?.replace('Invalid TOML document: ', '')
      throw new CraftbusError('INVALID_CONFIG', `${path}, line ${error.line}: ${this.#hint(error.line) ?? reason}`)
    }
  }

  /** Whether the file no longer holds these settings. */
  get changed(): boolean {
    try {
      const text = readText(this.path)
      return text !== this.#text && !isDeepStrictEqual(parse(text), this.data)
    } catch {
      return true
    }
  }

  error(key: KeyPath, problem: string): CraftbusError {
    const line = this.#lineOf(key)
    const name = key.filter((part) => typeof part !== 'number').join('.')
    return new CraftbusError('INVALID_CONFIG', `${this.path}${line ? `, line ${line}` : ''}: ${name}: ${problem}`)
  }

  /** Runs `read`, and blames this key for what it throws. */
  at<T>(key: KeyPath, read: () => T): T {
    try {
      return read()
    } catch (error) {
      throw this.error(key, reasonOf(error))
    }
  }

  #hint(line: number): string | undefined {
    const text = this.#text.split('\n')[line - 1] ?? ''
    const saving = savingHint(this.#text, text)
    if (saving) return saving
    if (/=\s*"[^"]*\\/.test(text))
      return "a backslash in double quotes starts an escape. Put a Windows path in 'single quotes'"
    if (/^[^=]+=\s*(?!true|false|\d+\s*$)[\w.:/-]+\s*$/.test(text)) return 'the value needs "quotes" around it'
    return undefined
  }

  /** The parser keeps no positions, so this bisects for the shortest start of the file that has the key, or its table. */
  #lineOf(key: KeyPath): number | undefined {
    if (key.length === 0) return undefined
    if (valueAt(this.data, key) === undefined) return this.#lineOf(key.slice(0, -1))
    const lines = this.#text.split(/\r?\n/)
    let [without, within] = [0, lines.length]
    while (within - without > 1) {
      const middle = (without + within) >> 1
      const start = wholeStart(lines, middle, within)
      if (start && valueAt(start.data, key) === undefined) without = start.count
      else within = middle
    }
    return without + 1
  }
}

export function valueAt(data: unknown, key: KeyPath): unknown {
  return key.reduce<unknown>((value, part) => (value as Record<PropertyKey, unknown> | undefined)?.[part], data)
}

/** The shortest start, of `from` up to `before` lines, that does not end inside a value. */
function wholeStart(lines: string[], from: number, before: number): { count: number; data: unknown } | undefined {
  for (let count = from; count < before; count++) {
    // Only such a line can end a value of several lines.
    if (count > from && !/[\]}]|"""|'''/.test(lines[count - 1] ?? '')) continue
    try {
      return { count, data: parse(lines.slice(0, count).join('\n')) }
    } catch {}
  }
  return undefined
}
