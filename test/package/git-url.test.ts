import { execFile, execFileSync } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { tempDir } from '../support/basics.ts'

test('the last commit installs from a git URL, and runs', async () => {
  const options = { cwd: tempDir(), encoding: 'utf8' }
  const commit = execFileSync('git', ['rev-parse', 'HEAD'], { encoding: 'utf8' }).trim()
  writeFileSync(join(options.cwd, 'package.json'), '{ "private": true }')
  await promisify(execFile)('npm', ['install', `git+${pathToFileURL('.')}#${commit}`], options)
  expect(execFileSync('npx', ['--no', '--', 'craftbus', '--version'], options)).toMatch(/^\d+\.\d+\.\d+\n$/)
  expect(execFileSync('node', ['-p', "typeof require('craftbus').relayLink"], options)).toBe('function\n')
}, 600_000)
