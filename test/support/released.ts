import { execFileSync } from 'node:child_process'
import { existsSync, mkdirSync } from 'node:fs'
import { join, resolve } from 'node:path'

const RELEASES = { '0.1': '698089b60d11c38980504cf1fee0d786ab11606e' }

/**
 * A release's source, out of this repository's history. It runs on the checkout's packages, so those that only a
 * release needs are dev dependencies: prom-client, for 0.1.
 */
export async function released(version) {
  const folder = resolve('.cache', `release-${version}`, `worker-${process.env.VITEST_POOL_ID}`)
  if (!existsSync(join(folder, 'src/index.ts'))) {
    mkdirSync(folder, { recursive: true })
    const input = execFileSync('git', ['archive', RELEASES[version], 'package.json', 'src'], { maxBuffer: 2 ** 26 })
    execFileSync('tar', ['-x', '-C', folder], { input })
  }
  return { library: await import(join(folder, 'src/index.ts')), cli: join(folder, 'src/cli/main.ts') }
}
