//! Prices any step, by its kind.

use isa::Target;

use super::compute_set::VertexPrices;
use super::content::StepContent;
use super::exchange::Exchange;
use super::pricer::Pricer;
use super::step_price::StepPrice;
use crate::program::Action;

pub fn price_step(target: &Target, step: &StepContent, vertices: &mut VertexPrices) -> StepPrice {
    let mut pricer = Pricer::new(target, step, vertices);
    match &step.action {
        Action::Map(maps) => pricer.maps(maps),
        Action::Copy(copies) => pricer.copies(copies),
        Action::LinkCopy(copies) => pricer.link_copies(copies, step.ipus),
        Action::Reduce(stages) => pricer.reductions(stages),
        Action::Indexed(lookups) => pricer.lookups(lookups),
        Action::Amp(amp) => pricer.amp(amp),
        Action::Pooling(pooling) => pricer.pooling(pooling),
        Action::Generate(generate) => pricer.generate(generate),
        Action::User(vertices) => pricer.user(vertices),
        Action::Collective(collective) => pricer.collective(collective, step.replicas, step.ipus),
        Action::Sync => pricer.add_sync(),
        Action::Decide(predicate) => {
            let mut exchange = Exchange::new(target);
            pricer.send_scalar(&mut exchange, predicate, &Vec::from_iter(0..target.tiles()));
            if !pricer.add_exchange(exchange) {
                pricer.add_sync();
            }
            pricer.add_control(target.branch());
        }
        Action::Require(_) => {}
        Action::LoopTrip => pricer.add_control(target.loop_trip()),
        Action::Call => pricer.add_control(target.call()),
    }
    pricer.finish()
}
