import { expect, test } from 'vitest'
import { launch } from '../support/relay.ts'

test('the example runs on SQLite', async () => {
  const example = launch(process.execPath, ['--import', 'tsx', 'examples/main.ts'], {
    env: { ...process.env, DATABASE_URL: '' },
  })
  expect([await example.exited, example.output]).toEqual([
    0,
    expect.stringMatching(
      /relay is stopped[\s\S]*hears "Hats are half price", with 0 gaps and 0 re-reads\. Its cache is still fresh[\s\S]*game-\d+ gets a gap \(reconnected\), and re-reads: crown[\s\S]*on game-arena, where he reads "Carol: Coming over"[\s\S]*she reads "You have: sword"[\s\S]*reads "You get 500 coins, and have 500"\.[\s\S]*have 380".*"You get 120 coins, and have 120"[\s\S]*wings, wings, wings, wings[\s\S]*cape, cape, cape, cape[\s\S]*database \(SQLite\)/,
    ),
  ])
})
