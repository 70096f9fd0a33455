import { expect, test } from 'vitest'
import { launch } from './support/relay.ts'

test('the example runs on SQLite', async () => {
  const example = launch(process.execPath, ['--import', 'tsx', 'examples/main.ts'], {
    env: { ...process.env, DATABASE_URL: '' },
  })
  expect([await example.exited, example.output]).toEqual([
    0,
    expect.stringMatching(
      /game-\d+ gets a gap \(reconnected\), and re-reads: crown[\s\S]*wings, wings, wings, wings[\s\S]*cape, cape, cape, cape[\s\S]*database \(SQLite\)/,
    ),
  ])
})
