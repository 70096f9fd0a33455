import { createRequire } from 'node:module'
import { Command, CommanderError } from 'commander'
import { addDecode } from './decode.ts'
import { addDoctor } from './doctor.ts'
import { addInit } from './init.ts'
import { addOutbox } from './outbox.ts'
import { addPair } from './pair.ts'
import { addPublish } from './publish.ts'
import { addRelay } from './relay.ts'
import { addTap } from './tap.ts'
import { describeFailure, EXIT, examples } from './terminal.ts'

/** Runs the command that these arguments name. It leaves its outcome in `process.exitCode`. */
export async function runCommand(args: string[]): Promise<void> {
  const program = new Command('craftbus')
    .description('Cross-server messaging for Minecraft Java networks')
    .version(createRequire(import.meta.url)('../../package.json').version)
    .addHelpText('after', examples("init --fleet '*'", 'relay', 'pair hub', 'doctor'))
    .addHelpText('after', '\nExit codes: 0 all is well, 1 the answer is no, 2 the command could not run.')
    .showHelpAfterError('Run it with --help for examples. To reload or stop a relay, see craftbus relay --help.')
    .exitOverride()

  for (const add of [addInit, addRelay, addPair, addDoctor, addTap, addPublish, addOutbox, addDecode]) add(program)

  try {
    await program.parseAsync(args, { from: 'user' })
  } catch (error) {
    if (!(error instanceof CommanderError)) console.error(describeFailure(error))
    process.exitCode = error instanceof CommanderError && error.exitCode === 0 ? 0 : EXIT.cannotRun
  }
}
