import { readFile } from 'node:fs/promises'

const ROOT = new URL('../../', import.meta.url)
const SCRIPTS = [
  'main',
  'dashboard',
  'dom',
  'redraw',
  'session',
  'network',
  'tiles',
  'rates',
  'drops',
  'recovery',
  'findings',
  'feed',
  'feed-row',
]
  .map((name) => `observe/page/${name}.js`)
  .concat('base/group-by.js', 'base/text.js', 'observe/finding-groups.js', 'observe/event-text.js')

const FILES = new Map<string, { path: string; type: string }>([
  ['/', { path: 'assets/index.html', type: 'text/html' }],
  ['/page.css', { path: 'assets/page.css', type: 'text/css' }],
  ['/feed.css', { path: 'assets/feed.css', type: 'text/css' }],
  ...SCRIPTS.map((script) => [`/js/${script}`, { path: `dist/${script}`, type: 'text/javascript' }] as const),
])

/** From the package's root. */
export const PAGE_PATHS = [...FILES.values()].map(({ path }) => path)

/** A file of the status page. None holds any data: the page asks for the admin token and fetches that. */
export async function pageFile(route: string): Promise<{ text: string; type: string } | undefined> {
  const file = FILES.get(route)
  return file && { text: await readFile(new URL(file.path, ROOT), 'utf8'), type: `${file.type}; charset=utf-8` }
}
