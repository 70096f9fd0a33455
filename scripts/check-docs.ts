// Type-checks the docs' TypeScript and JavaScript samples, loads their configs, and follows their links.
import { spawnSync } from 'node:child_process'
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { reasonOf } from '../src/base/errors.ts'
import { Config } from '../src/daemon/config.ts'

const OUT = '.cache/docs'
const EXTENSIONS: Record<string, string> = { ts: 'ts', js: 'cjs', toml: 'toml' }

/** What a sample may use without making it. */
const GIVEN = `
declare const bus: import('craftbus').MessageBus
declare const server: import('minecraft-protocol').Server
declare const uuid: string
declare const wallets: import('craftbus').Leases<{ coins: number }, unknown>
declare const db: { read(key: string): Promise<string>; readAll(keys: string[]): Promise<Map<string, string>>; write(key: string, value: string): Promise<void> }
`

const pages = [
  'README.md',
  'CONTRIBUTING.md',
  'CHANGELOG.md',
  ...readdirSync('docs')
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
]
const faults: string[] = []
let samples = 0

function headingsOf(page: string): string[] {
  const slug = (title: string): string =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-')
  return [...readFileSync(page, 'utf8').matchAll(/^#+ (.*)/gm)].map(([, title = '']) => slug(title))
}

rmSync(OUT, { recursive: true, force: true })
mkdirSync(OUT, { recursive: true })
writeFileSync(join(OUT, 'given.d.ts'), GIVEN)
const compilerOptions = { checkJs: true, noImplicitAny: false, moduleDetection: 'force', verbatimModuleSyntax: false }
writeFileSync(
  join(OUT, 'tsconfig.json'),
  JSON.stringify({ extends: '../../tsconfig.json', compilerOptions, include: ['.'] }),
)

for (const page of pages) {
  const text = readFileSync(page, 'utf8')
  for (const { 1: language = '', 2: code = '', index } of text.matchAll(/^ *```(ts|js|toml)\n([\s\S]*?)^ *```/gm)) {
    const file = join(OUT, `${basename(page)}-line-${text.slice(0, index).split('\n').length}.${EXTENSIONS[language]}`)
    samples++
    if (language !== 'toml') writeFileSync(file, code)
    else if (!code.includes('# velocity.toml')) {
      writeFileSync(file, /^\s*channels/.test(code) ? code : `channels = ["myplugin:sync"]\n${code}`)
      try {
        new Config(file)
      } catch (error) {
        faults.push(reasonOf(error))
      }
    }
  }
  for (const [, file = '', heading] of text.matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)) {
    const target = file ? join(dirname(page), file) : page
    if (!existsSync(target)) faults.push(`${page} links to ${file}, which does not exist`)
    else if (heading && !headingsOf(target).includes(heading))
      faults.push(`${page} links to no heading: ${file}#${heading}`)
  }
}

const { status } = spawnSync('tsc', ['-p', OUT], { stdio: 'inherit' })
console.log(faults.join('\n') || `Checked ${samples} samples in ${pages.length} pages.`)
process.exitCode = status === 0 && faults.length === 0 ? 0 : 1
