// BungeeCord's config.yml, with `servers.<name>.address`, and Gate's, with `config.servers.<name>`.
import { type Document, isMap, isNode, isScalar, type Node, type Pair, parseDocument, type YAMLMap } from 'yaml'
import { type Address, formatAddress, MINECRAFT_PORT, parseAddress } from '../../base/address.ts'
import { CraftbusError, reasonOf } from '../../base/errors.ts'
import { savingHint } from '../text-file.ts'
import { valueAt } from '../toml-file.ts'
import { quote } from '../toml-text.ts'
import { applyEdits, type Edit, type ProxyFile, portsOf } from './proxy-file.ts'

const GATE_ROOTS = [['config'], ['editions', 'java', 'config']]
/** What BungeeCord takes for an entry without an address. */
const DEFAULT_ADDRESS = 'localhost:25565'

type Entries = YAMLMap<Node, Node | null>

export function yamlFile(path: string, text: string): ProxyFile {
  const fail = (problem: string, offset?: number): never => {
    const line = offset === undefined ? '' : `, line ${text.slice(0, offset).split('\n').length}`
    throw new CraftbusError('INVALID_CONFIG', `${path}${line}: ${problem}`)
  }
  const { document, data } = parseYaml(text, fail)
  const gateRoot = GATE_ROOTS.find((root) => valueAt(data, root))
  const root = gateRoot ?? []
  const settings = (...key: (string | number)[]): unknown => valueAt(data, [...root, ...key])
  if (settings('lite', 'enabled') === 'true') fail('Gate is in Lite mode, which has no servers. Use the link instead')
  const pair =
    pairAt(document.getIn(root), 'servers') ?? fail("servers: is missing. Is this BungeeCord's or Gate's config?")
  const entries = isMap(pair.value) ? (pair.value as Entries) : undefined

  const servers = new Map<string, Address>()
  const unixEntries: string[] = []
  for (const [name, entry] of Object.entries(entries ? (settings('servers') as object) : {})) {
    const where = `${[...root, 'servers', name].join('.')}: `
    const at = pairAt(entries, name)?.key.range?.[0]
    if (!gateRoot && typeof entry !== 'object') fail(`${where}needs its address on an "address:" line below it`, at)
    const address = typeof entry === 'object' ? (entry?.address ?? (gateRoot ? '' : DEFAULT_ADDRESS)) : entry
    try {
      if (/^unix:/.test(address)) unixEntries.push(name)
      else servers.set(name, parseAddress(String(address).replace(/^tcp:\/\//, ''), MINECRAFT_PORT))
    } catch (error) {
      fail(where + reasonOf(error), at)
    }
  }

  const block = (addresses: ReadonlyMap<string, string>): string => {
    if (!entries?.range) return fail('servers: has no entries', pair.key.range?.[0])
    const edits = [...addresses].flatMap(([name, address]) =>
      servers.has(name) ? replacement(entries, name, address) : addition(text, entries, name, address, !gateRoot),
    )
    const edited = applyEdits(text, edits)
    const result = yamlFile(path, edited).servers
    for (const [name, address] of addresses) {
      if (formatAddress(result.get(name) as Address) === formatAddress(parseAddress(address))) continue
      fail(`the server ${name} needs an address of its own, on its own line`, pairAt(entries, name)?.key.range?.[0])
    }
    const start = text.lastIndexOf('\n', pair.key.range?.[0]) + 1
    const end = entries.range[1] + edited.length - text.length
    return edited.slice(start, end).trimEnd()
  }
  const listeners = [settings('listeners') ?? []].flat().map((listener) => valueAt(listener, ['host']))
  const first = gateRoot ? settings('try', 0) : settings('listeners', 0, 'priorities', 0)
  return {
    kind: gateRoot ? 'gate' : 'bungeecord',
    servers,
    unixEntries,
    first: first as string | undefined,
    ports: portsOf([settings('bind'), ...listeners]),
    block,
  }
}

/** Every value is read as text, since a server may be called `no` or `1.8`. Errors quote no line, which may hold a secret. */
function parseYaml(
  text: string,
  fail: (problem: string, offset?: number) => never,
): { document: Document; data: unknown } {
  const options = {
    schema: 'failsafe',
    merge: true,
    uniqueKeys: false,
    prettyErrors: false,
    logLevel: 'error',
  } as const
  const document = parseDocument(text, options)
  const [error] = document.errors
  const at = error?.pos[0] ?? 0
  const hint = savingHint(text, text.slice(text.lastIndexOf('\n', at) + 1).split('\n', 1)[0] ?? '')
  if (error) fail(hint ?? error.message, at)
  if (hint && !isMap(document.contents)) fail(hint)
  try {
    return { document, data: document.toJS() }
  } catch (cause) {
    return fail(reasonOf(cause))
  }
}

/** Of two with one key, the last counts. */
function pairAt(map: unknown, key: string): Pair<Node, Node | null> | undefined {
  return isMap(map)
    ? (map as Entries).items.findLast((pair) => isScalar(pair.key) && pair.key.value === key)
    : undefined
}

/** Nothing for an entry that takes its address from another, by a merge or an alias. */
function replacement(entries: Entries, name: string, address: string): Edit[] {
  const entry = pairAt(entries, name)?.value
  const node = isMap(entry) ? pairAt(entry, 'address')?.value : isScalar(entry) && entry
  if (!isNode(node) || !node.range) return []
  const plain = isScalar(node) && node.type === 'PLAIN' && !address.startsWith('[')
  return [{ start: node.range[0], end: node.range[1], text: plain ? address : quote(address) }]
}

function addition(text: string, entries: Entries, name: string, address: string, nested: boolean): Edit[] {
  const at = (entries.range?.[0] ?? 0) + Number(entries.flow ?? false)
  const indent = text.slice(text.lastIndexOf('\n', at - 1) + 1, at)
  const entry = `${quote(name)}: ${nested ? `{"address": ${quote(address)}}` : quote(address)}`
  return [{ start: at, end: at, text: entries.flow ? `${entry}, ` : `${entry}\n${indent}` }]
}
