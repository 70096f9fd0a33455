// Fails if a folder of src/ imports against the layering, or if a folder without sockets imports one.
import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join, relative, resolve, sep } from 'node:path'
import ts from 'typescript'

/** A folder may also import whatever these may. */
const MAY_IMPORT: Record<string, string[]> = {
  base: [],
  message: ['base'],
  protocol: ['base'],
  bus: ['message'],
  cache: ['bus'],
  relay: ['message'],
  proxy: ['protocol', 'relay'],
  minecraft: ['protocol', 'cache'],
  link: ['bus', 'relay'],
  brokers: ['bus', 'relay'],
  outbox: ['bus', 'relay'],
  observe: ['relay'],
  testing: ['bus', 'relay'],
  daemon: ['proxy', 'link', 'brokers', 'outbox', 'observe'],
  cli: ['daemon'],
  'index.ts': ['cache', 'link'],
}
const WITHOUT_SOCKETS = ['message', 'protocol', 'bus', 'cache', 'relay', 'testing']
const SOCKETS = /^(node:)?(net|tls|https?|http2|dgram)$|^(ws|ioredis|mysql2|hono|@nats-io|@hono)\b|base\/ports\.ts$/

const reach = (folder: string): string[] => [folder, ...(MAY_IMPORT[folder] ?? []).flatMap(reach)]
const root = resolve(process.argv[2] ?? 'src')
const folderOf = (path: string): string => relative(root, path).split(sep)[0] as string

const files = readdirSync(root, { recursive: true, encoding: 'utf8' }).filter((name) => name.endsWith('.ts'))
const faults = files.flatMap((name) => {
  const path = join(root, name)
  const folder = folderOf(path)
  if (!(folder in MAY_IMPORT)) return [`${name}: ${folder} has no place in the layering`]
  return ts.preProcessFile(readFileSync(path, 'utf8')).importedFiles.flatMap(({ fileName }) => {
    const upward = fileName.startsWith('.') && !reach(folder).includes(folderOf(resolve(dirname(path), fileName)))
    return upward || (WITHOUT_SOCKETS.includes(folder) && SOCKETS.test(fileName))
      ? [`${name} may not import ${fileName}`]
      : []
  })
})

console.log(faults.join('\n') || `The imports of ${files.length} files follow the layering.`)
process.exitCode = faults.length > 0 ? 1 : 0
