// Fails if a folder of src/ imports against the layering, if a folder without sockets imports one, or if files form a circle.
import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join, relative, resolve, sep } from 'node:path'
import ts from 'typescript'

/** A folder may also import whatever these may. */
const MAY_IMPORT: Record<string, string[]> = {
  base: [],
  message: ['base'],
  protocol: ['message'],
  bus: ['message'],
  cache: ['bus'],
  players: ['bus'],
  transports: ['protocol', 'cache', 'players'],
  relay: ['protocol'],
  'edges/link': ['relay'],
  'edges/pipes': ['relay'],
  'edges/proxy': ['edges/pipes'],
  'edges/broker': ['edges/pipes', 'transports'],
  'edges/outbox': ['relay'],
  observe: ['relay'],
  testing: ['edges/link', 'edges/pipes', 'transports'],
  daemon: ['edges/link', 'edges/proxy', 'edges/broker', 'edges/outbox', 'observe'],
  cli: ['daemon'],
  'index.ts': ['transports'],
}
const WITHOUT_SOCKETS = ['message', 'protocol', 'bus', 'cache', 'players', 'relay', 'edges/pipes', 'testing']
const SOCKETS = /^(node:)?(net|tls|https?|http2|dgram)$|^(ws|ioredis|mysql2|hono|@nats-io|@hono)\b|base\/ports\.ts$/

const reach = (folder: string): string[] => [folder, ...(MAY_IMPORT[folder] ?? []).flatMap(reach)]
const root = resolve(process.argv[2] ?? 'src')
const folderOf = (path: string): string => /^(edges\/)?[^/]*/.exec(relative(root, path).replaceAll(sep, '/'))?.[0] ?? ''

const files = readdirSync(root, { recursive: true, encoding: 'utf8' }).filter((name) => name.endsWith('.ts'))
const importsOf = new Map(
  files.map((name) => {
    const { importedFiles } = ts.preProcessFile(readFileSync(join(root, name), 'utf8'))
    return [name, importedFiles.map(({ fileName }) => fileName)]
  }),
)
const faults = [...importsOf].flatMap(([name, imports]) => {
  const path = join(root, name)
  const folder = folderOf(path)
  if (!(folder in MAY_IMPORT)) return [`${name}: ${folder} has no place in the layering`]
  return imports.flatMap((fileName) => {
    const upward = fileName.startsWith('.') && !reach(folder).includes(folderOf(resolve(dirname(path), fileName)))
    return upward || (WITHOUT_SOCKETS.includes(folder) && SOCKETS.test(fileName))
      ? [`${name} may not import ${fileName}`]
      : []
  })
})

const visited = new Set<string>()
function findCircles(name: string, trail: string[]): void {
  if (trail.includes(name)) faults.push(`A circle: ${[...trail.slice(trail.indexOf(name)), name].join(' -> ')}`)
  if (visited.has(name)) return
  visited.add(name)
  for (const fileName of importsOf.get(name) ?? []) {
    if (fileName.startsWith('.')) findCircles(join(dirname(name), fileName), [...trail, name])
  }
}
for (const name of files) findCircles(name, [])

console.log(faults.join('\n') || `The imports of ${files.length} files follow the layering.`)
process.exitCode = faults.length > 0 ? 1 : 0
