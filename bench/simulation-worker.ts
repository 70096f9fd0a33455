import { simulate } from '../test/support/simulation.ts'
import { serve } from './measure.ts'

serve({ simulate })
