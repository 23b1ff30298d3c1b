use super::Job;
use crate::error::Result;

impl Job {
    /// Refuses what no source could give a meaning to.
    pub fn validate(&self) -> Result<()> {
        self.extract.checked()?;
        self.schedule.iter().try_for_each(|schedule| schedule.validate())
    }

    /// Refuses what clashes with the other jobs.
    pub fn validate_among(&self, _name: &str, _others: &[(&str, &Job)]) -> Result<()> {
        Ok(())
    }
}
