import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { tempDir } from '../support/basics.ts'
import { launch } from '../support/relay.ts'

test('the import check fails on an upward import, a socket in the wrong layer and a circle', async () => {
  const dir = tempDir()
  mkdirSync(join(dir, 'bus'))
  writeFileSync(join(dir, 'bus/a.ts'), "import '../cache/x.ts'\nimport 'node:net'\nimport '../base/x.ts'")
  writeFileSync(join(dir, 'bus/b.ts'), "import type { C } from './c.ts'")
  writeFileSync(join(dir, 'bus/c.ts'), "import './b.ts'")
  const check = launch(process.execPath, ['--import', 'tsx', 'scripts/check-imports.ts', dir])
  expect([await check.exited, check.output]).toEqual([
    1,
    'bus/a.ts may not import ../cache/x.ts\nbus/a.ts may not import node:net\nA circle: bus/b.ts -> bus/c.ts -> bus/b.ts\n',
  ])
})
