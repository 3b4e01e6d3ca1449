from mmsod.models.decode_heads.amulet_head import AmuletHead
from mmsod.models.decode_heads.binary_head import BinaryHead
from mmsod.models.decode_heads.bmpm_head import BMPMHead
from mmsod.models.decode_heads.cpd_head import CPDHead
from mmsod.models.decode_heads.dss_head import DSSHead
from mmsod.models.decode_heads.itsd_head import ITSDHead
from mmsod.models.decode_heads.nldf_head import NLDFHead

__all__ = ["AmuletHead", "BMPMHead", "BinaryHead", "CPDHead", "DSSHead", "ITSDHead", "NLDFHead"]
