import { isDeepStrictEqual } from 'node:util'
import { type AST, getStaticTOMLValue, ParseError, parseTOML } from 'toml-eslint-parser'
import { CraftbusError, reasonOf } from '../base/errors.ts'
import { readText } from './text-file.ts'
import { syntaxFault } from './toml-syntax.ts'

export type KeyPath = readonly PropertyKey[]

/** Where a value, or a table with its header and entries, stands in the text. */
export interface Place {
  key: KeyPath
  line: number
  start: number
  end: number
}

/** A parsed TOML file whose errors name the line and the key. They never quote a line, which may hold a token. */
export class TomlFile {
  readonly path: string
  readonly data: Record<string, unknown>
  /** The tables that have a [header], in the file's order. */
  readonly tables: readonly Place[]
  readonly #places: readonly Place[]
  readonly #text: string

  constructor(path: string, text: string) {
    this.path = path
    this.#text = text
    const [root] = this.#parse().body
    this.#places = root.body.flatMap((node) => placesIn(node, []))
    this.tables = root.body.filter((node) => node.type === 'TOMLTable').map((node) => placeOf(node, node.resolvedKey))
    // The library would write such a table's entries into every object of the process.
    const reserved = this.#places.find(({ key }) => key.includes('__proto__'))
    if (reserved) throw this.error(reserved.key, '__proto__ cannot be a name. Choose another')
    this.data = getStaticTOMLValue(root)
  }

  /** Whether the file no longer holds these settings. */
  get changed(): boolean {
    try {
      const text = readText(this.path)
      return text !== this.#text && !isDeepStrictEqual(new TomlFile(this.path, text).data, this.data)
    } catch {
      return true
    }
  }

  /** Where the file first names this key. */
  find(key: KeyPath): Place | undefined {
    return this.#places.find((place) => key.every((part, index) => part === place.key[index]))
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

  #parse(): AST.TOMLProgram {
    try {
      return parseTOML(this.#text)
    } catch (error) {
      if (!(error instanceof ParseError)) throw error
      const { line, reason } = syntaxFault(this.#text, error)
      throw new CraftbusError('INVALID_CONFIG', `${this.path}, line ${line}: ${reason}`)
    }
  }

  /** A key that is missing has its table's line. */
  #lineOf(key: KeyPath): number | undefined {
    return key.length === 0 ? undefined : (this.find(key)?.line ?? this.#lineOf(key.slice(0, -1)))
  }
}

export function valueAt(data: unknown, key: KeyPath): unknown {
  return key.reduce<unknown>((value, part) => (value as Record<PropertyKey, unknown> | undefined)?.[part], data)
}

function placeOf({ loc, range: [start, end] }: AST.TOMLNode, key: KeyPath): Place {
  return { key, line: loc.start.line, start, end }
}

/** The node's own place, and then those of all that it holds. A list's plain items go by the list's place. */
function placesIn(node: AST.TOMLTable | AST.TOMLKeyValue | AST.TOMLContentNode, path: KeyPath): Place[] {
  if (node.type === 'TOMLKeyValue') return placesIn(node.value, [...path, ...getStaticTOMLValue(node.key)])
  if (node.type === 'TOMLValue' && node.parent.type === 'TOMLArray') return []
  const key = node.type === 'TOMLTable' ? node.resolvedKey : path
  const entries = 'body' in node ? node.body.flatMap((entry) => placesIn(entry, key)) : []
  const items = 'elements' in node ? node.elements.flatMap((item, index) => placesIn(item, [...key, index])) : []
  return [placeOf(node, key), ...entries, ...items]
}
