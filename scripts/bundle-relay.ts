// Puts the relay, as one script with its status page, where the proxy plugin's build takes it from.
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { build } from 'esbuild'
import { PAGE_PATHS } from '../src/observe/page-files.ts'

const OUT = 'plugin/target/relay'
/** The script has its place in a package, so that it finds the page's files where the installed relay does. */
const SCRIPT = 'dist/cli/relay.cjs'
const { peerDependencies } = JSON.parse(readFileSync('package.json', 'utf8'))

rmSync(OUT, { recursive: true, force: true })
const { metafile } = await build({
  entryPoints: ['src/cli/jar.ts'],
  outfile: join(OUT, 'relay', SCRIPT),
  bundle: true,
  platform: 'node',
  target: 'node20',
  // Node keeps the script's text in memory. The names stay, so that a stack can be read.
  minifyWhitespace: true,
  lineLimit: 200,
  legalComments: 'none',
  external: [...Object.keys(peerDependencies), 'bufferutil', 'utf-8-validate'],
  banner: { js: `'use strict';const scriptUrl = require('node:url').pathToFileURL(__filename).href;` },
  define: { 'import.meta.url': 'scriptUrl' },
  metafile: true,
})
for (const path of PAGE_PATHS) cpSync(path, join(OUT, 'relay', path))

const packages = Object.keys(metafile.inputs).flatMap(
  (path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? [],
)
const licences = ['.', ...new Set(packages)].map((folder) => {
  const { name, version, license } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'))
  const files = readdirSync(folder).filter((file) => /^(licen[sc]e|notice)/i.test(file))
  return [`==== ${name} ${version} (${license})`, ...files.map((file) => readFileSync(join(folder, file), 'utf8'))]
})
writeFileSync(join(OUT, 'relay/LICENSES.txt'), licences.flat().join('\n\n'))
const files = [SCRIPT, 'LICENSES.txt', ...PAGE_PATHS].map((path) => `relay/${path}\n`)
writeFileSync(join(OUT, 'relay-files.txt'), files.join(''))
